"""A case store and its blob store belong together, and each names the other.

With other blobs, a replica would queue cases whose images no other can show. With another case
store, it would sweep away every image as an orphan.
"""

import secrets
import time
from contextlib import suppress

from msgspec import Struct, json
from msgspec.structs import replace

from triagate.errors import NotFound, SetupError
from triagate.store.base import Store
from triagate.store.changes import Change, Write

FORMAT = 2
KEY = "store"
MARKS = "owner"


class Identity(Struct, frozen=True):
    format: int
    salt: str
    id: str = ""
    created_at: float = 0.0
    mark: str | None = None  # the name of a blob that only the right blob store has
    restoring: bool = False


def new_identity() -> Identity:
    return Identity(FORMAT, secrets.token_hex(32), secrets.token_hex(8), time.time())


def saving(version: int, identity: Identity) -> Change:
    return Change([Write(KEY, version, json.encode(identity).decode())])


async def identify(store: Store, create: bool) -> Identity:
    """Binds the two on the first start. Replicas may start at once, or die at any step."""
    blobs = store.blobs
    # Before the record, since a sibling writes the record first and its mark after.
    marks = [name async for page in blobs.names(MARKS) for name in page]
    while True:
        if (record := await store.get(KEY)) is None:
            if marks:
                raise _not_ours(blobs.place)
            if not create:
                raise SetupError(
                    "No cases are there. Give the service's --state, --redis-url and --blobs."
                )
            await store.commit(saving(0, new_identity()))
            continue
        identity = json.decode(record.value, type=Identity)
        if identity.format != FORMAT:
            raise SetupError("These cases were stored by another version of Triagate.")
        if identity.restoring:
            raise SetupError("A restore into this store has not finished.")
        if any(not mark.startswith(f"{MARKS}/{identity.id}-") for mark in marks):
            raise _not_ours(blobs.place)
        if identity.mark:
            with suppress(NotFound):
                await blobs.get(identity.mark)
                store.anchor = KEY
                return identity
            raise SetupError(
                f"The files of these cases are not in {blobs.place}. Give every replica the same "
                "--blobs (an S3 bucket, or a shared folder) or the same --state. If the files are "
                f"lost for good, create an empty file {identity.mark} there."
            )
        mark = f"{MARKS}/{identity.id}-{secrets.token_hex(8)}"
        await blobs.put_named(mark, json.encode({"format": FORMAT}))
        await store.commit(saving(record.version, replace(identity, mark=mark)))


def _not_ours(place: str) -> SetupError:
    return SetupError(
        f"{place} holds the files of another case store. Check --redis-url and --state. If that "
        "store is lost, restore a backup, with an empty --blobs."
    )
