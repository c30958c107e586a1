"""Durable work that falls due at some time, and is done at least once, by any replica."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from msgspec import Raw, Struct, json

from triagate.cases import Entry
from triagate.errors import Unavailable
from triagate.store.background import HOLD_SECONDS, POLL_SECONDS, running, surviving
from triagate.store.base import Store
from triagate.store.changes import Change, Write

FORMAT = 1


class _Stored(Struct):
    format: int
    due: float | None
    value: Raw


@dataclass(frozen=True)
class Item[T]:
    id: str
    version: int
    due: float | None  # None: kept, with nothing to do
    value: T


class Agenda[T]:
    def __init__(self, store: Store, name: str, kind: type[T]) -> None:
        self.name = name
        self._store, self._kind = store, kind
        self._woken = asyncio.Event()
        self.steady_since = time.time()  # this process's start, or the last outage that it saw

    def key(self, item_id: str) -> str:
        """Of the item's record, which is the owner of any blob that the item names."""
        return f"{self.name}:{item_id}"

    async def size(self) -> int:
        """Items that are due, now or later."""
        return await self._store.count(self.name)

    async def find(self, item_id: str) -> Item[T] | None:
        if (record := await self._store.get(self.key(item_id))) is None:
            return None
        stored = json.decode(record.value, type=_Stored)
        return Item(item_id, record.version, stored.due, json.decode(stored.value, type=self._kind))

    def plan(self, item_id: str, version: int, value: T, due: float | None) -> Change:
        """Set an item that is still at `version`, where 0 is absent."""
        stored = json.encode(_Stored(FORMAT, due, Raw(json.encode(value)))).decode()
        writes = [Write(self.key(item_id), version, stored)]
        if due is None:
            return Change(writes, drop=[Entry(self.name, item_id, 0)])
        return Change(writes, put=[Entry(self.name, item_id, due, due)])

    def strike(self, item_id: str, version: int) -> Change:
        writes = [Write(self.key(item_id), version, None)]
        return Change(writes, drop=[Entry(self.name, item_id, 0)])

    def wake(self) -> None:
        self._woken.set()

    async def work(self, do: Callable[[Item[T]], Awaitable[None]], at_once: int) -> None:
        """`do` ends by committing a `plan` or a `strike`. Failing that, the item comes again."""
        free = asyncio.Semaphore(at_once)
        async with asyncio.TaskGroup() as group:
            while True:
                await free.acquire()
                task = group.create_task(self._attempt(await self._next(), do))
                task.add_done_callback(lambda _: free.release())

    async def _next(self) -> str:
        while True:
            self._woken.clear()
            with surviving(self.name):
                now = time.time()
                try:
                    if item_id := await self._store.lease(self.name, now, now + HOLD_SECONDS):
                        return item_id
                except Unavailable:
                    self.steady_since = time.time()
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS):
                    await self._woken.wait()

    async def _attempt(self, item_id: str, do: Callable[[Item[T]], Awaitable[None]]) -> None:
        with surviving(self.name):
            # A renewed hold can land just after the item's last change, so the record decides.
            if (item := await self.find(item_id)) is None:
                await self._store.commit(self.strike(item_id, 0))
            elif item.due is None or item.due > time.time():
                await self._store.commit(self.plan(item_id, item.version, item.value, item.due))
            else:
                async with running(self._keep_holding(item_id, item.due)):
                    await do(item)

    async def _keep_holding(self, item_id: str, due: float) -> None:
        while True:
            await asyncio.sleep(HOLD_SECONDS / 3)
            with surviving(self.name):
                entry = Entry(self.name, item_id, due, time.time() + HOLD_SECONDS)
                await self._store.commit(Change([], put=[entry]))
