"""Deleting blobs that no record names: those of removed cases, and those left by a crash."""

import logging
from collections.abc import Iterable

from msgspec import Struct, json

from triagate.cases import Entry
from triagate.store.base import Store
from triagate.store.blobs import CASES, HELD, HOUR, origin
from triagate.store.changes import Change, Write

log = logging.getLogger(__name__)

FORMAT = 1
# A blob is written before the record that names it, and far sooner than this before it.
GRACE_SECONDS = HOUR
_DISCARDED, _KEY = "discarded", "swept"
_PAGE = 1000


class _Swept(Struct):
    format: int
    hour: int  # the first whose folder of case files has not been looked at


def discarding(blobs: Iterable[str]) -> Change:
    """For the change that forgets these blobs, so that no crash can leave them behind."""
    return Change([], put=[Entry(_DISCARDED, name, 0) for name in blobs])


async def delete_discarded(store: Store) -> None:
    while page := await store.page(_DISCARDED, 0, _PAGE):
        if not await store.blobs.delete(*(name for name, _ in page)):
            return
        await store.commit(Change([], drop=[Entry(_DISCARDED, *each) for each in page]))


async def sweep(store: Store, created_at: float, now: float) -> None:
    """Each hour's case files are checked once, so the cost does not grow with the store."""
    if not await _sweep_folder(store, HELD, now):
        return
    record = await store.get(_KEY)
    version = record.version if record else 0
    first = json.decode(record.value, type=_Swept).hour if record else int(created_at // HOUR) - 1
    for hour in range(first, int(now - GRACE_SECONDS) // HOUR):
        reached = Change([Write(_KEY, version, json.encode(_Swept(FORMAT, hour + 1)).decode())])
        if not (await _sweep_folder(store, f"{CASES}/{hour}", now) and await store.commit(reached)):
            return
        version += 1


async def _sweep_folder(store: Store, folder: str, now: float) -> bool:
    """False if a backup is in the way."""
    async for page in store.blobs.names(folder):
        origins = {name: found for name in page if (found := origin(name))}
        old = [name for name, (at, _) in origins.items() if now - at >= GRACE_SECONDS]
        owners = await store.get_many([origins[name][1] for name in old])
        pairs = zip(old, owners, strict=True)
        if orphans := [name for name, owner in pairs if not owner or name not in owner.value]:
            if not await store.blobs.delete(*orphans):
                return False
            log.info(
                "Deleted blobs that no record names.", extra={"facts": {"count": len(orphans)}}
            )
    return True
