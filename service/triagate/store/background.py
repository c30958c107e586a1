"""What loops that run beside the requests have in common."""

import asyncio
import logging
from collections.abc import AsyncIterator, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from triagate.errors import TriagateError, Unavailable

log = logging.getLogger(__name__)

POLL_SECONDS = 0.25
HOLD_SECONDS = 5.0  # how long a dead replica's work waits. Done twice, work does no harm


@asynccontextmanager
async def running(*loops: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    tasks = [asyncio.create_task(loop) for loop in loops]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


@contextmanager
def surviving(name: str) -> Iterator[None]:
    """Log a failure and go on. What was not committed comes round again."""
    try:
        yield
    except Unavailable:
        pass  # /readyz says so
    except TriagateError as error:
        log.warning("%s: %s", name, error)
    except Exception as error:
        log_unexpected(error)
    # A failure while it was being stopped must not hide the request to stop.
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError


def log_unexpected(error: Exception) -> None:
    """Where it happened, without the error's text, which may quote a case."""
    log.error("An unexpected error.", exc_info=error)
