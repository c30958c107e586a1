"""Finding cases, newest first.

It reads the event log backwards, which spares every new case the cost of a search index.
"""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from msgspec import Struct, json

from triagate.cases import Case, ModelId
from triagate.cases.indexes import case_id_of, queue_of
from triagate.cases.records import ALLOWED_WAIT, Decision, State
from triagate.review.ledger import Ledger
from triagate.store import Store

_PAGE = 1000
_PAGES_A_CALL = 50
_LOADS_A_CALL = 5000
_QUEUE_READ = 20_000
# Cases are logged in the order of their commits, which replicas' clocks follow only this closely.
_DISORDER_SECONDS = 300


class Opened(Struct, gc=False):
    """What a search needs of the event that opens a case. The rest is never decoded."""

    at: float
    actor: str
    case_id: str
    model: ModelId
    decision: Decision
    audit: bool

    @property
    def goes_to_reader(self) -> bool:
        return self.audit or self.decision == "review"


_decode = json.Decoder(Opened).decode


def opened_by(event: str) -> Opened | None:
    return _decode(event) if '"type":"case.opened"' in event else None


@dataclass(frozen=True)
class Query:
    model: str | None
    state: State | None
    decision: Decision | None
    since: float | None
    until: float | None

    def may_match(self, opened: Opened) -> bool:
        return (
            self.model in (None, opened.model.name)
            and self.decision in (None, opened.decision)
            and (self.state is None or (self.state != "accepted") == opened.goes_to_reader)
            and (self.since is None or opened.at >= self.since)
            and (self.until is None or opened.at < self.until)
        )


async def search(
    ledger: Ledger, query: Query, visible: Callable[[Opened], bool], cursor: str | None, limit: int
) -> tuple[list[Case], str | None]:
    """Up to `limit` cases, and the cursor to go on from, which is None at the end."""
    store, found, loads = ledger.store, list[Case](), 0
    if cursor is None and query.until is not None:
        cursor = await _first_after(store, query.until + _DISORDER_SECONDS)
    could_be, oldest = await _by_queue(store, query)
    for _ in range(_PAGES_A_CALL):
        page = await store.earlier(cursor, _PAGE)
        hits = [
            (place, event.case_id)
            for place, text in page
            if (event := opened_by(text)) and visible(event) and query.may_match(event)
            if could_be(event.case_id)
        ]
        for start in range(0, len(hits), limit):
            part = hits[start : start + limit]
            loaded = await asyncio.gather(*(ledger.find(case_id) for _, case_id in part))
            for (place, _), case in zip(part, loaded, strict=True):
                if case and query.state in (None, case.state(time.time())):
                    found.append(case)
                    if len(found) == limit:
                        return found, place
        if len(page) < _PAGE or _time_of(page[-1][1]) < oldest - _DISORDER_SECONDS:
            return found, None
        cursor, loads = page[-1][0], loads + len(hits)
        if loads >= _LOADS_A_CALL:
            break
    return found, cursor


async def _first_after(store: Store, moment: float) -> str:
    """The number of the first event that is later than `moment`."""
    low, high = 0, await store.last_event()
    while low < high:
        middle = (low + high) // 2
        ((_, event),) = await store.events(str(middle), 1)
        low, high = (low, middle) if _time_of(event) > moment else (middle + 1, high)
    return str(low + 1)


async def _by_queue(store: Store, query: Query) -> tuple[Callable[[str], bool], float]:
    """Whether a case could be in the state asked for, and the earliest that a match was opened."""
    since = query.since or 0
    if query.state in (None, "accepted"):
        return lambda _: True, since
    queue = await store.page(queue_of(query.model), 0, _QUEUE_READ)
    waiting = {case_id_of(member) for member, _ in queue}
    if query.state == "reviewed":
        return lambda case_id: case_id not in waiting, since
    earliest = queue[0][1] - max(ALLOWED_WAIT.values()) if queue else math.inf
    return lambda case_id: case_id in waiting or len(queue) == _QUEUE_READ, max(since, earliest)


def _time_of(event: str) -> float:
    return float(json.decode(event)["at"])
