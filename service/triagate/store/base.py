"""The contract of a store. It knows nothing of cases.

Every method raises Unavailable when the store cannot be reached or written. A commit that raises
may still have been applied.
"""

import asyncio
import math
import secrets
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence

from triagate.store.archive import SEGMENT, Archive
from triagate.store.blobs import Blobs
from triagate.store.changes import Change, Patch, Record, Write
from triagate.store.grouping import Grouping
from triagate.store.halving import first_where
from triagate.store.health import Health, unavailable

LIVE_EVENTS = 100_000  # the newest stay out of the archive
_PAGE = 1000
_PROBE_BYTES = 2**16  # a store with room for less than a few cases is still full


def _opening_key(first: int) -> str:
    """Of a copy of an archived segment's first event."""
    return f"archived:{first}"


class Store(ABC):
    def __init__(self, blobs: Blobs) -> None:
        self.blobs = blobs
        self._health = Health("case store", self._probe)
        self._commits = Grouping(self._commit_group)
        self._reads = Grouping(self._get)
        self._archive = Archive(blobs)
        # A record without which this is no longer the store that was opened, and takes no commit.
        self.anchor: str | None = None
        self._archived = 0  # at least so many events are

    @property
    def healthy(self) -> bool:
        """False from a failure of this store or its blobs, until they can be written again."""
        return self._health.writable and self.blobs.health.writable

    async def commit(self, change: Change) -> bool:
        """True once the change is on disk; False if a record had moved on.

        Changes that arrive during one disk sync share the next.
        """
        return await self._commits.add(change)

    async def get(self, key: str) -> Record | None:
        return await self._reads.add(key)

    async def get_many(self, keys: Sequence[str]) -> list[Record | None]:
        return await asyncio.gather(*map(self._reads.add, keys))

    async def events(self, after: str | None, limit: int) -> list[tuple[str, str]]:
        """Events in commit order, each with its number, which is the cursor to read on from.

        Numbers run from 1 without a gap, and survive a backup. A short page is the log's end.
        """
        first = int(after or 0) + 1
        last = first + limit - 1
        if last <= self._archived:
            page = await self._archive.read(first, last)
        elif (page := await self._live_events(first, limit)) and page[0][0] > first:
            self._archived = page[0][0] - 1
            page = (await self._archive.read(first, min(last, self._archived)) + page)[:limit]
        return [(str(number), event) for number, event in page]

    async def whole_log(self) -> AsyncIterator[list[str]]:
        """Pages of events, from the first."""
        cursor = None
        while page := await self.events(cursor, _PAGE):
            cursor = page[-1][0]
            yield [event for _, event in page]

    async def earlier(self, before: str | None, limit: int) -> list[tuple[str, str]]:
        """The same backwards, from the newest if `before` is None."""
        last = await self.last_event()
        if before is not None:
            last = min(last, int(before) - 1)
        if (count := min(limit, last)) <= 0:
            return []
        return (await self.events(str(last - count), count))[::-1]

    async def first_event(self, is_late: Callable[[str], bool]) -> int:
        """The number from which on events are late, or one past the end if none is.

        It reads one archived segment at most.
        """

        async def is_next_late(cursor: int) -> bool:
            return is_late((await self.events(str(cursor), 1))[0][1])

        async def opens_late(segment: int) -> bool:
            copy = await self.get(_opening_key(segment * SEGMENT + 1))
            return is_late(copy.value) if copy else await is_next_late(segment * SEGMENT)

        last = await self.last_event()
        end = SEGMENT * await first_where(opens_late, 0, math.ceil(last / SEGMENT))
        return 1 + await first_where(is_next_late, max(end - SEGMENT, 0), min(end, last))

    async def archive(self, live: int = LIVE_EVENTS) -> bool:
        """Move the oldest segment of the log to the blob store, if `live` events follow it.

        Replicas that do so at once write the same blob, so no lease is needed.
        """
        if not (oldest := await self._live_events(1, 1)):
            return False
        first = oldest[0][0]
        last = first + SEGMENT - 1
        if await self.last_event() < last + max(live, 1) or await self._awaited(last):
            return False
        page = await self._live_events(first, SEGMENT)
        if page[0][0] == first:
            await self._archive.write(first, [event for _, event in page])
            await self.commit(Change([Write(_opening_key(first), 0, page[0][1])]))
            await self._trim(last)
        return True

    async def close(self) -> None:
        await self._commits.finish()
        await self._reads.finish()
        await self._health.close()
        await self._disconnect()
        await self.blobs.close()

    async def _commit_group(self, changes: list[Change]) -> list[bool]:
        if not self._health.writable:
            raise unavailable()
        return await self._apply(changes)

    async def _probe(self) -> None:
        key = f"probe:{secrets.token_hex(8)}"
        written = Change([Write(key, 0, "." * _PROBE_BYTES)])
        await self._apply([written, Change([Write(key, 1, None)])])

    async def _awaited(self, last: int) -> bool:
        """Whether a consumer outside the service still needs an event up to `last`."""
        return False

    @abstractmethod
    async def count(self, index: str) -> int: ...

    @abstractmethod
    async def page(self, index: str, start: int, limit: int) -> list[tuple[str, float]]:
        """Members and scores, by score and then member, from position `start`."""

    @abstractmethod
    async def page_down(
        self, index: str, top: float, start: int, limit: int
    ) -> list[tuple[str, float]]:
        """The same backwards, of those with a score of `top` or less."""

    @abstractmethod
    async def held(self, index: str, now: float) -> list[str]:
        """The members that a lease would skip."""

    @abstractmethod
    async def lease(self, index: str, now: float, until: float, avoid: str = "") -> str | None:
        """Hold and return the first member that nobody holds, and that has no `avoid` in it."""

    @abstractmethod
    async def last_event(self) -> int:
        """The newest event's number, or 0."""

    @abstractmethod
    def snapshot(self) -> AsyncGenerator[Patch]:
        """Every record and entry as of one moment, while commits go on. One at a time."""

    @abstractmethod
    async def _apply(self, changes: list[Change]) -> list[bool]:
        """In order, and durably. It tries even while the store is known to have failed."""

    @abstractmethod
    async def _get(self, keys: list[str]) -> list[Record | None]: ...

    @abstractmethod
    async def _live_events(self, first: int, limit: int) -> list[tuple[int, str]]:
        """Those not archived, from the number `first` or the next that there is."""

    @abstractmethod
    async def _trim(self, last: int) -> None: ...

    @abstractmethod
    async def _disconnect(self) -> None: ...
