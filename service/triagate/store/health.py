"""Whether a store works. After a failure, callers are refused at once while a probe waits."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from triagate.errors import Unavailable
from triagate.store.background import POLL_SECONDS, surviving

log = logging.getLogger(__name__)


def unavailable(what: str = "case store") -> Unavailable:
    return Unavailable(f"The {what} is unreachable or full. Try again.", "store_unavailable")


class Health:
    def __init__(self, what: str, probe: Callable[[], Awaitable[None]]) -> None:
        """`probe` writes to the store, and raises Unavailable if it cannot."""
        self.writable = True
        self.readable = True  # a full store still is
        self._what, self._probe, self._why = what, probe, ""
        self._prober: asyncio.Task[None] | None = None

    def refusal(self) -> Unavailable:
        return unavailable(self._what)

    def failed(self, why: str, readable: bool) -> Unavailable:
        """`why` is logged, so it holds no password and nothing of a case."""
        if self.writable or why != self._why:
            log.error("The %s has failed: %s", self._what, why)
        if self.writable:
            self._prober = asyncio.create_task(self._recover())
        self.writable, self.readable, self._why = False, readable, why
        return self.refusal()

    async def close(self) -> None:
        if self._prober:
            self._prober.cancel()
            await asyncio.gather(self._prober, return_exceptions=True)

    async def _recover(self) -> None:
        while True:
            with surviving(self._what):
                await self._probe()
                break
            await asyncio.sleep(POLL_SECONDS)
        self.writable = self.readable = True
        log.info("The %s works again.", self._what)
