"""Following the event log: one replica at a time, from a checkpoint that all can read."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable

from msgspec import Struct, json

from triagate.store.background import HOLD_SECONDS, POLL_SECONDS, surviving
from triagate.store.base import Store
from triagate.store.changes import Change, Write

FORMAT = 1
_PAGE = 2000

# What to write for some events. They come as JSON, so that a fold decodes only what it needs.
Fold = Callable[[list[str]], Awaitable[Change]]
# The start of a page of events that may be taken in now. The rest wait.
Ripe = Callable[[list[tuple[str, str]]], Awaitable[list[tuple[str, str]]]]


class Checkpoint(Struct, frozen=True):
    format: int
    cursor: str | None
    holder: str = ""
    held_until: float = 0.0


async def position(store: Store, name: str) -> int:
    """The number of the last event that the follower of this name has taken in."""
    record = await store.get(f"follower:{name}")
    return int(json.decode(record.value, type=Checkpoint).cursor or 0) if record else 0


class Follower:
    """A fold's writes are committed with the checkpoint, so each event takes effect once."""

    def __init__(self, store: Store, name: str, fold: Fold, ripe: Ripe | None = None) -> None:
        self._store, self._fold, self._ripe = store, fold, ripe
        self._key = f"follower:{name}"
        self._identity = secrets.token_hex(8)

    async def skip_history(self) -> None:
        """On the very first start, begin at the end of the log and not at its beginning."""
        newest = await self._store.earlier(None, 1)
        first = Checkpoint(FORMAT, newest[0][0] if newest else None)
        await self._store.commit(self._saving(0, first))

    async def next_unread(self) -> tuple[str, str] | None:
        """The oldest event that is not taken in yet, after its cursor."""
        _, last = await self._read()
        return next(iter(await self._store.events(last.cursor, 1)), None)

    async def run(self) -> None:
        while True:
            with surviving(self._key):
                await self.catch_up()
            await asyncio.sleep(POLL_SECONDS)

    async def catch_up(self) -> None:
        while await self.step() == _PAGE:
            pass

    async def step(self) -> int:
        """The number of events taken in: none while another replica holds the lease."""
        version, last = await self._read()
        if last.holder != self._identity and time.time() < last.held_until:
            return 0
        page = await self._store.events(last.cursor, _PAGE)
        if page and self._ripe:
            page = await self._ripe(page)
        if not page:
            return 0
        change = await self._fold([event for _, event in page])
        until = time.time() + HOLD_SECONDS
        reached = Checkpoint(FORMAT, page[-1][0], self._identity, until)
        return len(page) if await self._store.commit(self._saving(version, reached) + change) else 0

    async def _read(self) -> tuple[int, Checkpoint]:
        if record := await self._store.get(self._key):
            return record.version, json.decode(record.value, type=Checkpoint)
        return 0, Checkpoint(FORMAT, None)

    def _saving(self, version: int, checkpoint: Checkpoint) -> Change:
        return Change([Write(self._key, version, json.encode(checkpoint).decode())])
