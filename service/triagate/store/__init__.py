"""What is kept: records, indexes and events in Redis or SQLite, and pixels in a blob store."""

from pathlib import Path

from triagate.errors import SetupError
from triagate.store.agenda import Agenda, Item
from triagate.store.base import Change, Record, Store, Write
from triagate.store.blobs import Blobs
from triagate.store.follower import Follower

__all__ = [
    "Agenda",
    "Blobs",
    "Change",
    "Follower",
    "Item",
    "Record",
    "Store",
    "Write",
    "open_store",
]


async def open_store(state: Path, redis_url: str | None) -> Store:
    try:
        state.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(f"Cannot use {state} for state: {error.strerror}.") from None
    if redis_url:
        from triagate.store.redis import RedisStore

        return await RedisStore.open(redis_url)
    from triagate.store.sqlite import SqliteStore

    return SqliteStore(state / "triagate.sqlite")
