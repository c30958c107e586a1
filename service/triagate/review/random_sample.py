"""The live cases that are a random sample of a bundle's traffic, with their labels."""

import hashlib
from dataclasses import dataclass
from itertools import takewhile

from triagate.cases import Case
from triagate.cases.sampling import counts_as_label
from triagate.review.ledger import Ledger
from triagate.review.openings import Opened, opened_by

_FLAG = '"audit":true'  # finding it is far quicker than decoding


@dataclass(frozen=True)
class RandomSample:
    cases: list[Case]
    rate: float  # the chance that each case of the period had
    unusable: int  # settled with no answer, or not blind
    later: int  # from the first that still waits for a reader


async def random_sample(ledger: Ledger, version: str, since: float) -> RandomSample:
    """Cases that drew the audit flag, accepted or not, thinned to the lowest rate among them.

    It ends before the first one that waits, since those that settle early are the easy ones.
    For the same reason it begins after the last one that retention has touched.
    """
    flagged: list[Opened] = []
    async for page in ledger.store.whole_log():
        events = (opened_by(text) for text in page if _FLAG in text)
        flagged += [
            event
            for event in events
            if event and event.audit and event.at >= since and event.model.version == version
        ]
    rate = min((event.audit_rate for event in flagged), default=0.0)
    drawn = [event for event in flagged if _luck(event.case_id) * event.audit_rate < rate]
    found: list[Case] = []
    for event in drawn:
        case = await ledger.find(event.case_id)
        if case and not case.images_removed_at:
            found.append(case)
        else:
            found.clear()
    settled = list(takewhile(lambda case: case.settled, found))
    usable = list(filter(counts_as_label, settled))
    return RandomSample(usable, rate, len(settled) - len(usable), len(found) - len(settled))


def _luck(case_id: str) -> float:
    """Uniform in 0..1, and the same on every run, so that there is nothing to try again."""
    return int.from_bytes(hashlib.sha256(case_id.encode()).digest()[:6]) / 2**48
