"""Finding cases, newest first.

It reads the event log backwards, which spares every new case the cost of a search index.
"""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

from msgspec import Struct, json

from triagate.cases import Case, ModelId
from triagate.cases.records import Decision, State
from triagate.review.ledger import Ledger

_PAGE = 1000
_PAGES_A_CALL = 50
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
    found: list[Case] = []
    for _ in range(_PAGES_A_CALL):
        page = await ledger.store.earlier(cursor, _PAGE)
        hits = [
            (place, event.case_id)
            for place, text in page
            if (event := opened_by(text)) and visible(event) and query.may_match(event)
        ]
        for start in range(0, len(hits), limit):
            part = hits[start : start + limit]
            loaded = await asyncio.gather(*(ledger.find(case_id) for _, case_id in part))
            for (place, _), case in zip(part, loaded, strict=True):
                if case and query.state in (None, case.state(time.time())):
                    found.append(case)
                    if len(found) == limit:
                        return found, place
        if (
            len(page) < _PAGE
            or json.decode(page[-1][1])["at"] < (query.since or 0) - _DISORDER_SECONDS
        ):
            return found, None
        cursor = page[-1][0]
    return found, cursor
