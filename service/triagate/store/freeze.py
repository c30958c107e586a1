"""While a backup runs no blob is deleted, since the moment that it copies may still need it."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from msgspec import Struct, json

from triagate.errors import SetupError, Unavailable
from triagate.store.background import running
from triagate.store.base import Store
from triagate.store.changes import Change, Record, Write

FORMAT = 1
KEY = "freeze"
_SECONDS = 120  # that the freeze outlives a backup that died


class _Freeze(Struct):
    format: int
    until: float


async def is_frozen(store: Store) -> bool:
    return _holds(await store.get(KEY))


def _holds(record: Record | None) -> bool:
    return record is not None and time.time() < json.decode(record.value, type=_Freeze).until


@asynccontextmanager
async def frozen(store: Store) -> AsyncIterator[None]:
    """Raises SetupError on the way out unless the freeze held throughout."""
    record = await store.get(KEY)
    version, until = record.version if record else 0, 0.0

    async def extend() -> bool:
        nonlocal version, until
        later = time.time() + _SECONDS
        value = json.encode(_Freeze(FORMAT, later)).decode()
        if not await store.commit(Change([Write(KEY, version, value)])):
            return False
        unbroken = not until or time.time() < until
        version, until = version + 1, later if unbroken else until
        return unbroken

    async def keep_up() -> None:
        while True:
            await asyncio.sleep(_SECONDS / 6)
            with suppress(Unavailable):
                await extend()

    if _holds(record) or not await extend():
        raise SetupError(f"Another backup is running, or died in the last {_SECONDS} seconds.")
    try:
        async with running(keep_up()):
            yield
        if time.time() >= until:
            raise SetupError("The backup stalled, so files may be missing from it. Run it again.")
    finally:
        with suppress(Unavailable):
            await store.commit(Change([Write(KEY, version, None)]))
