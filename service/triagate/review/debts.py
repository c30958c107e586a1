"""What webhooks and the PACS are still owed, as far as retention must know."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from triagate.cases import Entry
from triagate.store import Change, Store
from triagate.store.follower import position

NEWS = ("case.opened", "case.failed", "case.disputed", "case.reviewed", "case.amended")
PACS = "pacs"
_DESTINATIONS = "destinations"
# A destination that no replica has had in its site file for this long is owed nothing more.
_RETIRED_SECONDS = 30 * 86400
_STARTING_SECONDS = 600  # in which one that is configured will have said so
_started = time.monotonic()


def debt_id(case_id: str, kind: str) -> str:
    """Of a delivery, on the agenda that has its destination's name."""
    return f"{case_id}/{kind}"


def source_key(case_id: str) -> str:
    """Of the record that stays until the PACS has a case's last word."""
    return f"sources:{case_id}"


def still_configured(destination: str) -> Change:
    return Change([], put=[Entry(_DESTINATIONS, destination, time.time())])


@dataclass(frozen=True)
class Debts:
    store: Store
    destinations: list[str]
    known_to: int  # the last event that all of them have turned into deliveries

    @classmethod
    async def now(cls, store: Store) -> Self:
        starting = time.monotonic() - _started < _STARTING_SECONDS
        names = [
            name
            for name, seen in await store.page(_DESTINATIONS, 0, await store.count(_DESTINATIONS))
            if starting or time.time() - seen < _RETIRED_SECONDS
        ]
        positions = [await position(store, name) for name in names]
        return cls(store, names, min([await store.last_event(), *positions]))

    async def among(self, case_ids: Sequence[str]) -> set[str]:
        """Those of which something is still to be sent."""
        keys = {source_key(each): each for each in case_ids if PACS in self.destinations}
        for name in self.destinations:
            if await self.store.count(name):
                keys |= {
                    f"{name}:{debt_id(each, kind)}": each for each in case_ids for kind in NEWS
                }
        records = await self.store.get_many(list(keys))
        return {each for each, record in zip(keys.values(), records, strict=True) if record}
