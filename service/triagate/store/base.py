"""The contract of a store. It knows nothing of cases.

Every method raises Unavailable when the store cannot be reached or written.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from triagate.cases import Entry
from triagate.errors import Unavailable

_GROUP_LIMIT = 512


class Record(NamedTuple):
    version: int
    value: str


class Write(NamedTuple):
    """Applies if the record is still at `version`, where 0 is absent. None deletes it."""

    key: str
    version: int
    value: str | None


class Change(Struct, array_like=True):
    """All of it happens, or none. Entries are dropped first, and put after."""

    writes: Sequence[Write]
    drop: Sequence[Entry] = ()
    put: Sequence[Entry] = ()
    events: Sequence[str] = ()

    @classmethod
    def of(cls, *changes: "Change") -> "Change":
        """Several changes, to different records, as one."""
        return cls(
            [write for change in changes for write in change.writes],
            [entry for change in changes for entry in change.drop],
            [entry for change in changes for entry in change.put],
            [event for change in changes for event in change.events],
        )

    def __add__(self, other: "Change") -> "Change":
        return Change.of(self, other)


def unavailable() -> Unavailable:
    return Unavailable("The case store is unreachable or full. Try again.", "store_unavailable")


class Store(ABC):
    def __init__(self) -> None:
        self._waiting: list[tuple[Change, asyncio.Future[bool]]] = []
        self._flusher: asyncio.Task[None] | None = None

    async def commit(self, change: Change) -> bool:
        """True once the change is on disk; False if a record had moved on.

        Changes that arrive during one disk sync share the next.
        """
        done: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._waiting.append((change, done))
        if self._flusher is None or self._flusher.done():
            self._flusher = asyncio.create_task(self._flush())
        return await done

    async def _flush(self) -> None:
        while group := self._waiting[:_GROUP_LIMIT]:
            del self._waiting[: len(group)]
            try:
                applied = await self._apply([change for change, _ in group])
            except Exception as error:
                # Those queued behind would each wait out the same failure.
                failed, self._waiting = group + self._waiting, []
                for _, done in failed:
                    if not done.done():
                        done.set_exception(error)
            else:
                for (_, done), result in zip(group, applied, strict=True):
                    if not done.done():
                        done.set_result(result)

    @abstractmethod
    async def _apply(self, changes: list[Change]) -> list[bool]:
        """In order, and durably."""

    @abstractmethod
    async def get(self, key: str) -> Record | None: ...

    @abstractmethod
    async def count(self, index: str) -> int: ...

    @abstractmethod
    async def page(self, index: str, start: int, limit: int) -> list[tuple[str, float]]:
        """Members and scores, by score and then member, from position `start`."""

    @abstractmethod
    async def lease(self, index: str, now: float, until: float, avoid: str = "") -> str | None:
        """Hold and return the first member that nobody holds, and that has no `avoid` in it."""

    @abstractmethod
    async def events(self, after: str | None, limit: int) -> list[tuple[str, str]]:
        """Events in commit order, each with the cursor from which to read on."""

    @abstractmethod
    async def earlier(self, before: str | None, limit: int) -> list[tuple[str, str]]:
        """The same backwards, from the newest if `before` is None."""

    @abstractmethod
    async def close(self) -> None: ...
