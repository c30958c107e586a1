"""A copy of Redis as of one moment, by ordinary commands, which managed services also allow.

A scan sees each key at a different time. While it runs, every commit is also written to a journal,
and laying the journal over the scan brings every key to the moment at which the journal ends.
"""

import secrets
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any

from msgspec import msgpack
from redis.asyncio import Redis

from triagate.cases import Entry
from triagate.errors import SetupError
from triagate.store.changes import Patch
from triagate.store.redis_scripts import JOURNAL

_PAGE = 1000
_JOURNAL_SECONDS = 120  # so that a backup that dies does not fill Redis
_decode_noted = msgpack.Decoder(tuple[list[str], list[Entry], list[Entry]]).decode


async def snapshot(client: Redis) -> AsyncGenerator[Patch]:
    mark = secrets.token_bytes(16)
    start = client.pipeline(transaction=True)
    start.delete(JOURNAL)
    start.rpush(JOURNAL, mark)
    start.expire(JOURNAL, _JOURNAL_SECONDS)
    await start.execute()

    async def keep_journal() -> None:
        await client.expire(JOURNAL, _JOURNAL_SECONDS)
        if await client.lindex(JOURNAL, 0) != mark:
            raise SetupError("The backup stalled, and lost track of changes. Run it again.")

    try:
        async for patch in _scan(client):
            yield patch
            await keep_journal()
        end = client.pipeline(transaction=True)
        end.llen(JOURNAL)
        end.xrevrange("triagate:events", count=1)
        length, newest = await end.execute()
        for first in range(1, length, _PAGE):
            page: Any = await client.lrange(JOURNAL, first, min(first + _PAGE, length) - 1)
            await keep_journal()
            yield _merged(page)
        await keep_journal()
        yield Patch(last_event=int(newest[0][0][2:]) if newest else 0)
    finally:
        await client.unlink(JOURNAL)


def _merged(journal: list[bytes]) -> Patch:
    """The last word on each record and entry."""
    records: dict[str, str | None] = {}
    entries: dict[tuple[str, str], Entry | None] = {}
    for texts, drop, put in map(_decode_noted, journal):
        for key, stored in zip(texts[::2], texts[1::2], strict=True):
            records[key.removeprefix("triagate:record:")] = stored[10:] if stored else None
        entries |= {(entry.name, entry.member): None for entry in drop}
        entries |= {(entry.name, entry.member): entry for entry in put}
    dropped = [Entry(*place, 0) for place, entry in entries.items() if entry is None]
    return Patch(list(records.items()), dropped, list(filter(None, entries.values())))


async def _scan(client: Redis) -> AsyncIterator[Patch]:
    cursor = None
    while cursor != 0:
        keys: Any
        cursor, keys = await client.scan(cursor or 0, "triagate:*", _PAGE)
        records = [key for key in keys if key.startswith(b"triagate:record:")]
        values: Any = await client.mget(records) if records else []
        pairs = zip(records, values, strict=True)
        yield Patch([(_name(key), value[10:].decode()) for key, value in pairs if value])
        for key in keys:
            if key.startswith(b"triagate:index:"):
                async for entries in _entries(client, _name(key)):
                    yield Patch(put=entries)


async def _entries(client: Redis, index: str) -> AsyncIterator[list[Entry]]:
    cursor = None
    while cursor != 0:
        page: Any
        cursor, page = await client.zscan(f"triagate:index:{index}", cursor or 0, count=_PAGE)
        if page:
            holds = await client.zmscore(f"triagate:held:{index}", [member for member, _ in page])
            yield [
                Entry(index, member.decode(), score, held_until or 0.0)
                for (member, score), held_until in zip(page, holds, strict=True)
            ]


def _name(key: bytes) -> str:
    return key.decode().split(":", 2)[2]
