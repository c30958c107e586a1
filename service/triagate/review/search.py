"""Finding cases, newest first.

Those that go to a reader are in an index for their state. For the rest it reads the event log
backwards, which spares every accepted case the cost of one.
"""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from msgspec import json

from triagate.cases import Case
from triagate.cases.indexes import REVIEWED, case_id_of, queue_of
from triagate.cases.records import ALLOWED_WAIT, Decision, State
from triagate.errors import BadRequest
from triagate.review.ledger import Ledger
from triagate.review.openings import Opened, opened_by

CURSOR = r"^([0-9]{1,18}|[0-9]{1,12}\.[0-9]{1,17}_[0-9a-f]{1,12})$"
_PAGE = 1000
_PAGES_A_CALL = 50
_LOADS_A_CALL = 5000
# Cases are logged in the order of their commits, which replicas' clocks follow only this closely.
_DISORDER_SECONDS = 300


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


Visible = Callable[[Opened], bool]
Place = tuple[float, str]  # in an index: when a case is due, or was opened if reviewed; and its id
Found = tuple[list[Case], str | None]


async def search(
    ledger: Ledger, query: Query, visible: Visible, cursor: str | None, limit: int
) -> Found:
    """Up to `limit` cases, and the cursor to go on from, which is None at the end."""
    by_log = query.state in (None, "accepted")
    if cursor and cursor.isdigit() != by_log:
        raise BadRequest("This cursor is from a search for another state.")
    return await (_in_log if by_log else _in_index)(ledger, query, visible, cursor, limit)


async def _in_log(
    ledger: Ledger, query: Query, visible: Visible, cursor: str | None, limit: int
) -> Found:
    store, found, loads = ledger.store, list[Case](), 0
    if cursor is None and query.until is not None:
        latest = query.until + _DISORDER_SECONDS
        cursor = str(await store.first_event(lambda event: _time_of(event) > latest))
    for _ in range(_PAGES_A_CALL):
        page = await store.earlier(cursor, _PAGE)
        hits = [
            (place, event.case_id)
            for place, text in page
            if (event := opened_by(text)) and visible(event) and query.may_match(event)
        ]
        if reached := await _gather(ledger, query, visible, hits, found, limit):
            return found, reached
        if len(page) < _PAGE or _time_of(page[-1][1]) < (query.since or 0) - _DISORDER_SECONDS:
            return found, None
        cursor, loads = page[-1][0], loads + len(hits)
        if loads >= _LOADS_A_CALL:
            break
    return found, cursor


async def _in_index(
    ledger: Ledger, query: Query, visible: Visible, cursor: str | None, limit: int
) -> Found:
    found, loads, since = list[Case](), 0, query.since or 0
    slack = 0 if query.state == "reviewed" else max(ALLOWED_WAIT.values())
    score, _, case_id = (cursor or "").partition("_")
    until = math.inf if query.until is None else query.until
    below = (float(score), case_id) if cursor else (until + slack, "")
    for _ in range(_PAGES_A_CALL):
        page = await _entries(ledger, query, below)
        hits = [
            (_cursor(place), place[1])
            for place, model in page
            if place[0] >= since and query.model in (None, model)
        ]
        if reached := await _gather(ledger, query, visible, hits, found, limit):
            return found, reached
        if not page or page[-1][0][0] < since:
            return found, None
        below, loads = page[-1][0], loads + len(hits)
        if loads >= _LOADS_A_CALL:
            break
    return found, _cursor(below)


async def _entries(ledger: Ledger, query: Query, below: Place) -> list[tuple[Place, str | None]]:
    """The next places, backwards, each with its model's name."""
    store, queue = ledger.store, queue_of(query.model)
    if query.state == "claimed":  # they are few, and may lie anywhere in a long queue
        ids = map(case_id_of, await store.held(queue, time.time()))
        cases = filter(None, await asyncio.gather(*map(ledger.find, ids)))
        places = sorted(((case.due_at, case.id) for case in cases), reverse=True)
        return [(place, query.model) for place in places if place < below]
    reviewed, start = query.state == "reviewed", 0
    # More than one page only where many have the same deadline.
    while page := await store.page_down(REVIEWED if reviewed else queue, below[0], start, _PAGE):
        if entries := [
            (place, member.partition(" ")[2] if reviewed else query.model)
            for member, score in page
            if (place := (score, case_id_of(member))) < below
        ]:
            return entries
        start += _PAGE
    return []


def _cursor(place: Place) -> str:
    """Part of the id is enough to break a tie, and the case may be another caller's."""
    return f"{place[0]!r}_{place[1][:12]}"


async def _gather(
    ledger: Ledger,
    query: Query,
    visible: Visible,
    hits: list[tuple[str, str]],
    found: list[Case],
    limit: int,
) -> str | None:
    """Add the cases that match to `found`. Returns the cursor of the one that fills it."""
    for start in range(0, len(hits), limit):
        part = hits[start : start + limit]
        loaded = await asyncio.gather(*(ledger.find(case_id) for _, case_id in part))
        for (place, _), case in zip(part, loaded, strict=True):
            if case and visible(opened := Opened.of(case)) and query.may_match(opened):
                if query.state in (None, case.state(time.time())):
                    found.append(case)
                if len(found) == limit:
                    return place
    return None


def _time_of(event: str) -> float:
    return float(json.decode(event)["at"])
