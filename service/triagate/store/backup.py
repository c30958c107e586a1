"""Copying a running service's store as of one moment, and filling an empty store from the copy."""

import asyncio
import logging
import re
import time
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from pathlib import Path

from msgspec.structs import replace

from triagate.errors import NotFound, SetupError
from triagate.store import archive, freeze, identity
from triagate.store.backup_file import Blob, End, Events, Frame, Rows, frames, writing
from triagate.store.base import Store
from triagate.store.blobs import CASES
from triagate.store.changes import Change, Patch, Write

log = logging.getLogger(__name__)

_CASE_FILE = re.compile(rf'"({CASES}/\d+/[^"]+-case\.\w+)"[,}}]')
_PAGE = 2000
_BLOBS_AT_ONCE = 8
_BYTES_AT_ONCE = 2**24
# These tie a store to its place, and the archived events are copied as events.
_LEFT_OUT_RECORDS = (identity.KEY, freeze.KEY)
_LEFT_OUT_FOLDERS = (f"{identity.MARKS}/", f"{archive.FOLDER}/")


async def back_up(store: Store, path: Path) -> End:
    own = await identity.identify(store, create=False)
    with writing(path) as write:
        async with freeze.frozen(store):
            last_event = blobs = 0
            needed: set[int] = set()  # hashes, to spare memory
            async with aclosing(store.snapshot()) as patches:
                async for patch in patches:
                    records = [each for each in patch.records if each[0] not in _LEFT_OUT_RECORDS]
                    await asyncio.to_thread(write, Rows(replace(patch, records=records)))
                    last_event = patch.last_event
                    for _, value in records:
                        needed.update(map(hash, _CASE_FILE.findall(value or "")))
            at = time.time()
            # After the records, so that every blob they name is there. Newer ones are swept later.
            async for blob in _blobs(store):
                await asyncio.to_thread(write, blob)
                blobs += 1
                needed.discard(hash(blob.name))
        for after in range(0, last_event, _PAGE):
            page = await store.events(str(after), min(_PAGE, last_event - after))
            await asyncio.to_thread(write, Events(after + 1, [event for _, event in page]))
        write(end := End(at, own.salt, own.created_at, last_event, blobs, len(needed)))
    _warn_of_lost(end)
    return end


def check(path: Path) -> End:
    """Reads the whole file."""
    events = blobs = 0
    for frame in frames(path):
        if isinstance(frame, Events) and frame.first == events + 1:
            events += len(frame.events)
        blobs += isinstance(frame, Blob)
    assert isinstance(frame, End), "or `frames` would have raised"
    if (frame.events, frame.blobs) != (events, blobs):
        raise SetupError(f"{path} lacks some of its events or files.")
    _warn_of_lost(frame)
    return frame


def _warn_of_lost(end: End) -> None:
    """Not an error, since a damaged store is the one that most needs a copy."""
    if end.lost:
        log.warning(
            "This backup lacks %d of its cases' files: the blob store had lost them.", end.lost
        )


async def restore(store: Store, path: Path, end: End) -> None:
    """`end` is from `check`. Until this has finished, the store cannot be served."""
    # A new id, so that the old service can never take the new one's blobs for its own.
    own = replace(identity.new_identity(), salt=end.salt, created_at=end.created_at)
    async for _ in store.blobs.names():
        raise SetupError(f"{store.blobs.place} is not empty. Give another --state or --blobs.")
    claim = identity.saving(0, replace(own, restoring=True))
    if await store.last_event() or not await store.commit(claim):
        raise SetupError("The case store is not empty. Restore into a new --state or Redis.")

    reading, waiting = frames(path), []
    frame: Frame | None
    while frame := await asyncio.to_thread(next, reading, None):
        if isinstance(frame, Blob):
            waiting.append(frame)
            size = sum(len(each.content) for each in waiting)
            if len(waiting) < _BLOBS_AT_ONCE and size < _BYTES_AT_ONCE:
                continue
        await asyncio.gather(*(store.blobs.put_named(each.name, each.content) for each in waiting))
        waiting = []
        if isinstance(frame, Rows):
            await _lay(store, frame.patch)
        elif isinstance(frame, Events):
            await store.commit(Change([], events=frame.events))
            await store.archive()
    if await store.last_event() != end.events:
        raise SetupError("Something else wrote to the store during the restore.")
    await store.commit(identity.saving(1, own))
    await identity.identify(store, create=False)


async def _lay(store: Store, patch: Patch) -> None:
    values = dict(patch.records)
    writes = [
        Write(key, record.version if record else 0, value)
        for (key, value), record in zip(
            values.items(), await store.get_many(list(values)), strict=True
        )
    ]
    if not await store.commit(Change(writes, patch.drop, patch.put)):
        raise SetupError("Something else wrote to the store during the restore.")


async def _blobs(store: Store) -> AsyncIterator[Blob]:
    async def fetch(name: str) -> Blob | None:
        with suppress(NotFound):  # it was already on its way out when the backup began
            return Blob(name, await store.blobs.get(name))
        return None

    async for page in store.blobs.names():
        names = [name for name in page if not name.startswith(_LEFT_OUT_FOLDERS)]
        for start in range(0, len(names), _BLOBS_AT_ONCE):
            for blob in await asyncio.gather(*map(fetch, names[start : start + _BLOBS_AT_ONCE])):
                if blob:
                    yield blob
