"""The production store: Redis or Valkey.

triagate:record:KEY   a string: ten digits of version, then the value
triagate:index:NAME   a sorted set of all entries; free:NAME and held:NAME divide it for leases
triagate:events       a stream, with event number N under the id 0-N, in the field `event`
triagate:journal      a list of commits, only while a backup runs
"""

import hashlib
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from typing import Any, Self

import hiredis
from redis.asyncio import Redis
from redis.exceptions import NoScriptError, RedisError, ResponseError

from triagate.errors import SetupError
from triagate.store import redis_scripts, redis_setup
from triagate.store.base import Store
from triagate.store.blobs import Blobs
from triagate.store.changes import Change, Patch, Record, Write
from triagate.store.redis_snapshot import snapshot

log = logging.getLogger(__name__)

_EVENTS = "triagate:events"
_SYNC_MILLISECONDS = 4000
_APPLY_SHA = hashlib.sha1(redis_scripts.APPLY.encode(), usedforsecurity=False).hexdigest()


class RedisStore(Store):
    def __init__(self, client: Redis, blobs: Blobs) -> None:
        super().__init__(blobs)
        self._client = client
        self._syncs_always = False
        self._lease_script = client.register_script(redis_scripts.LEASE)

    @classmethod
    async def open(cls, url: str, blobs: Blobs) -> Self:
        """Refuses a Redis that could lose an acknowledged case."""
        client = redis_setup.connect(url)
        store = cls(client, blobs)
        try:
            store._syncs_always = await redis_setup.syncs_always(client)
            await client.script_load(redis_scripts.APPLY)
            if not store._syncs_always:
                await store._check_sync()
        except (RedisError, OSError, SetupError) as error:
            await client.aclose()
            raise SetupError(f"Cannot use Redis: {redis_setup.explain(error, client)}") from None
        return store

    async def count(self, index: str) -> int:
        return int(await self._read(self._client.zcard, f"triagate:index:{index}"))

    async def page(self, index: str, start: int, limit: int) -> list[tuple[str, float]]:
        if limit < 1:
            return []
        key, last = f"triagate:index:{index}", start + limit - 1
        entries = await self._read(self._client.zrange, key, start, last, withscores=True)
        return [(member.decode(), score) for member, score in entries]

    async def page_down(
        self, index: str, top: float, start: int, limit: int
    ) -> list[tuple[str, float]]:
        key, down = f"triagate:index:{index}", self._client.zrevrangebyscore
        entries = await self._read(down, key, top, "-inf", start, limit, withscores=True)
        return [(member.decode(), score) for member, score in entries]

    async def held(self, index: str, now: float) -> list[str]:
        key = f"triagate:held:{index}"
        members = await self._read(self._client.zrangebyscore, key, f"({now}", "+inf")
        return [member.decode() for member in members]

    async def lease(self, index: str, now: float, until: float, avoid: str = "") -> str | None:
        if not self._health.writable:
            raise self._health.refusal()
        keys = [f"triagate:{part}:{index}" for part in ("index", "free", "held")]
        member: bytes | None = await self._call(self._lease_script(keys, [now, until, avoid]))
        return None if member is None else member.decode()

    async def last_event(self) -> int:
        newest = await self._read(self._client.xrevrange, _EVENTS, count=1)
        return _number(newest[0][0]) if newest else 0

    async def snapshot(self) -> AsyncGenerator[Patch]:
        try:
            async with aclosing(snapshot(self._client)) as patches:
                async for patch in patches:
                    yield patch
        except (RedisError, OSError) as error:
            why = redis_setup.explain(error, self._client)
            raise SetupError(f"Cannot read Redis: {why}") from None

    async def _get(self, keys: list[str]) -> list[Record | None]:
        (values,) = await self._read(self._send, ("MGET", *(f"triagate:record:{k}" for k in keys)))
        return [Record(int(each[:10]), each[10:].decode()) if each else None for each in values]

    async def _live_events(self, first: int, limit: int) -> list[tuple[int, str]]:
        command = "XRANGE", _EVENTS, f"0-{first}", "+", "COUNT", limit
        (entries,) = await self._read(self._send, command)
        return [(_number(entry_id), fields[1].decode()) for entry_id, fields in entries]

    async def _awaited(self, last: int) -> bool:
        for group in await self._read(self._client.xinfo_groups, _EVENTS):
            needed = _number(group["last-delivered-id"]) + 1
            if oldest := (await self._read(self._client.xpending, _EVENTS, group["name"]))["min"]:
                needed = _number(oldest)
            if needed <= last:
                log.warning("Old events stay in Redis for the group %s.", group["name"].decode())
                return True
        return False

    async def _trim(self, last: int) -> None:
        await self._call(self._client.xtrim(_EVENTS, minid=f"0-{last + 1}", approximate=False))

    async def _disconnect(self) -> None:
        await self._client.aclose()

    async def _apply(self, changes: list[Change]) -> list[bool]:
        applied, synced = await self._call(self._apply_and_sync(changes))
        if not synced:
            raise self._health.failed("it did not sync its disk in time", readable=False)
        return [result == "1" for result in applied.decode()]

    async def _apply_and_sync(self, changes: list[Change]) -> tuple[bytes, bool]:
        keys = [f"triagate:record:{self.anchor}"] if self.anchor else []
        arguments = len(keys), *keys, *redis_scripts.arguments(changes)
        # WAITAOF covers the writes of its own connection, so the two are sent together.
        wait = [] if self._syncs_always else [("WAITAOF", 1, 0, _SYNC_MILLISECONDS)]
        try:
            replies = await self._send(("EVALSHA", _APPLY_SHA, *arguments), *wait)
        except NoScriptError:  # it has restarted, and nothing was run
            replies = await self._send(("EVAL", redis_scripts.APPLY, *arguments), *wait)
        return replies[0], not wait or replies[1][0] == 1

    async def _send(self, *commands: tuple[Any, ...]) -> list[Any]:
        """Packed and parsed in C alone. The client would do both in Python, for each argument."""
        pool = self._client.connection_pool
        connection = await pool.get_connection()  # type: ignore[no-untyped-call]
        try:
            await connection.send_packed_command(list(map(hiredis.pack_command, commands)))
            return [await connection.read_response() for _ in commands]
        except BaseException:
            await connection.disconnect(nowait=True)  # or a later call could get a reply of ours
            raise
        finally:
            await pool.release(connection)

    async def _check_sync(self) -> None:
        """Where CONFIG is hidden, only a write shows whether Redis ever syncs."""
        write = [Change([Write("probe:sync", 0, "")]), Change([Write("probe:sync", 1, None)])]
        if not (await self._apply_and_sync(write))[1]:
            raise SetupError(redis_setup.UNSYNCED)
        log.warning(
            "Unless Redis has appendfsync always, replies wait up to a second for its disk. %s",
            redis_setup.FIX,
        )

    async def _probe(self) -> None:
        # After a failover the address leads to another server, which may be set up differently.
        await self._call(self._client.connection_pool.disconnect(inuse_connections=False))
        try:
            self._syncs_always = await self._call(redis_setup.syncs_always(self._client))
        except SetupError as error:
            raise self._health.failed(str(error), readable=True) from None
        await super()._probe()

    async def _read(self, command: Callable[..., Any], *values: Any, **options: Any) -> Any:
        if not self._health.readable:
            raise self._health.refusal()
        return await self._call(command(*values, **options))

    async def _call(self, reply: Awaitable[Any]) -> Any:
        try:
            return await reply
        except (RedisError, OSError) as error:
            why = redis_setup.explain(error, self._client)
            raise self._health.failed(why, readable=isinstance(error, ResponseError)) from None


def _number(entry_id: bytes) -> int:
    return int(entry_id[2:])
