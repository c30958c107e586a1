"""Label-free drift: each sign of a case, against the calibration data and all traffic since."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from msgspec import Struct

from triagate.arrays import Floats
from triagate.bundle import Bundle, Ladder
from triagate.monitor.events import PAUSED, Logged
from triagate.stats.alarms import DRIFT_BETS, binned, watch

SIGNS = ("total", "aleatoric", "epistemic", "distance", "acceptance")
HOLD_CASES = 2000  # an alarm ends after this many cases without new evidence
_RECENT_CASES = 300  # a case's weight in the recent histogram falls by e over this many
_NOTHING = -700.0  # as log R; JSON has no infinity


class Sign(Struct):
    edges: list[float]
    reference: list[float]
    grown: list[float]
    recent: list[float]
    log_r: list[float]
    alarm_until: int = 0  # as a count of cases

    @classmethod
    def of(cls, edges: Floats, counts: Floats) -> Self:
        empty = [0.0] * len(counts)
        return cls(edges.tolist(), counts.tolist(), counts.tolist(), empty, [_NOTHING] * DRIFT_BETS)


class Drift(Struct):
    signs: dict[str, Sign]
    cases: int = 0
    alarms: int = 0

    @classmethod
    def of(cls, bundle: Bundle, ladder: Ladder) -> Self:
        samples, certificate = bundle.reference(ladder.name), ladder.certificate
        signs = {name: Sign.of(*binned(values)) for name, values in samples.items() if len(values)}
        deferred = certificate.certification_cases - certificate.accepted
        counts = np.array([deferred, certificate.accepted]) + 1.0
        return cls(signs | {"acceptance": Sign.of(np.array([0.5]), counts)})

    @property
    def alarmed(self) -> list[str]:
        return [name for name, sign in self.signs.items() if self.cases < sign.alarm_until]

    def take(self, values: Floats, interval: int) -> bool:
        """Whether these cases x SIGNS begin an alarm. NaN counts as higher than any value.

        False alarms are at least `interval` cases apart on average, over all signs together.
        """
        was_alarmed, count = bool(self.alarmed), len(values)
        random = np.random.default_rng(self.cases)
        fading = np.exp(np.arange(1 - count, 1) / _RECENT_CASES)
        for name, sign in self.signs.items():
            bins = np.searchsorted(sign.edges, values[:, SIGNS.index(name)])
            seen = watch(np.array(sign.grown), np.array(sign.log_r), bins, random.random(count))
            sign.grown, sign.log_r = seen.counts.tolist(), seen.log_r.tolist()
            faded = np.array(sign.recent) * math.exp(-count / _RECENT_CASES)
            sign.recent = (faded + np.bincount(bins, fading, len(faded))).tolist()
            if seen.evidence.max() >= math.log(interval * len(self.signs)):
                sign.alarm_until = self.cases + count + HOLD_CASES
                sign.log_r = [_NOTHING] * DRIFT_BETS
        self.cases += count
        begins = bool(self.alarmed) and not was_alarmed
        self.alarms += begins
        return begins


def signs_of(opened: Sequence[Logged]) -> Floats:
    """A pause is no drift, so acceptance is what the policy would have done."""
    rows = [
        (
            (parts := event.uncertainty).total,
            parts.aleatoric,
            parts.epistemic,
            event.distance,
            event.reasons in ((), (PAUSED,)),
        )
        for event in opened
    ]
    return np.array(rows, dtype=np.float64)
