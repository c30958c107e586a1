"""Whether the audits show that the error bound is broken.

Errors settle late, since they need a second reader, who may do a week's worth in one sitting.
Taken in that order they would look like an outbreak. So a disputed audit keeps the place of its
first read, and the detector is run again over what followed when it settles.
"""

import numpy as np
from msgspec import Struct

from triagate.arrays import Floats
from triagate.stats.alarms import AUDIT_BETS, after_audits

FALSE_PAUSE_AUDITS = 5000
_MOST_PLACES = 256


class Place(Struct, array_like=True):
    """A run of right answers, and then an audit that was disputed or wrong."""

    right: int
    case_id: str
    wrong: bool = False
    waiting: bool = True


class Audits(Struct):
    r: list[float] = []  # before the first of `places`
    places: list[Place] = []
    right: int = 0  # since the last of them

    def dispute(self, case_id: str) -> None:
        self.places.append(Place(self.right, case_id))
        self.right = 0

    def settle(self, case_id: str, wrong: bool | None) -> None:
        """`wrong` is None if no label that counts came of it."""
        place = next((place for place in self.places if place.case_id == case_id), None)
        if place is None and not wrong:
            self.right += wrong is False
            return
        if place is None:
            self.dispute(case_id)
            place = self.places[-1]
        place.right += wrong is False
        place.wrong, place.waiting = bool(wrong), False

    def weigh(self, limit: float, stuck: bool = False) -> float:
        """The highest evidence since the oldest open dispute. It forgets what is final.

        A waiting audit is taken as right, so the evidence is no more than it will be. While
        disputes are `stuck` it is taken as wrong, or too few readers would hide every error.
        """
        r: Floats = np.array(self.r or [0.0] * AUDIT_BETS)
        peak, final = 0.0, 0
        for number, place in enumerate(self.places):
            right = place.right + (place.waiting and not stuck)
            r = after_audits(r, right, place.wrong or (place.waiting and stuck), limit)
            peak = max(peak, float(r.mean()))
            # A dispute that loses its place takes a new one when it settles.
            if final == number and (not place.waiting or len(self.places) - final > _MOST_PLACES):
                self.r, final = r.tolist(), final + 1
        del self.places[:final]
        return max(peak, float(after_audits(r, self.right, False, limit).mean()))
