"""Calls that arrive during one trip to the store share the next."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

_LIMIT = 1000


class Grouping[T, R]:
    def __init__(self, do: Callable[[list[T]], Awaitable[Sequence[R]]]) -> None:
        self._do = do
        self._items: list[T] = []
        self._replies: list[asyncio.Future[R]] = []
        self._flusher: asyncio.Task[None] | None = None

    def add(self, item: T) -> asyncio.Future[R]:
        if self._flusher is None:
            self._flusher = asyncio.create_task(self._flush())
        reply: asyncio.Future[R] = self._flusher.get_loop().create_future()
        self._items.append(item)
        self._replies.append(reply)
        return reply

    async def finish(self) -> None:
        if self._flusher:
            await self._flusher

    async def _flush(self) -> None:
        try:
            while items := self._items[:_LIMIT]:
                replies = self._replies[:_LIMIT]
                del self._items[:_LIMIT], self._replies[:_LIMIT]
                try:
                    results = await self._do(items)
                except Exception as error:
                    for reply in replies:
                        if not reply.done():
                            reply.set_exception(error)
                else:
                    for reply, result in zip(replies, results, strict=True):
                        if not reply.done():
                            reply.set_result(result)
        finally:
            self._flusher = None
