"""What is kept: records, indexes and events in Redis or SQLite, and pixels in a blob store."""

from functools import partial
from pathlib import Path

from triagate.errors import SetupError
from triagate.store.agenda import Agenda, Item
from triagate.store.base import Store
from triagate.store.blobs import Blobs
from triagate.store.changes import Change, Record, Write
from triagate.store.folder import FolderBlobs, make_private
from triagate.store.follower import Follower
from triagate.store.freeze import is_frozen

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


async def open_store(state: Path, redis_url: str | None, blobs: str | None = None) -> Store:
    """`blobs` is a folder or s3://BUCKET/PREFIX. By default it is a folder within `state`."""
    try:
        make_private(state)
    except OSError as error:
        raise SetupError(f"Cannot use {state} for state: {error.strerror}.") from None
    files = _open_blobs(blobs or str(state / "blobs"))
    await files.check()
    store: Store
    if redis_url:
        from triagate.store.redis import RedisStore

        store = await RedisStore.open(redis_url, files)
    else:
        from triagate.store.sqlite import SqliteStore

        store = SqliteStore(state / "triagate.sqlite", files)
    files.frozen = partial(is_frozen, store)
    return store


def _open_blobs(place: str) -> Blobs:
    if "://" in place:
        from triagate.store.s3 import S3Blobs

        return S3Blobs(place)
    return FolderBlobs(Path(place))
