"""The production store: Redis or Valkey.

triagate:record:KEY   a string: ten digits of version, then the value
triagate:index:NAME   a sorted set of all entries; free:NAME and held:NAME divide it for leases
triagate:events       a stream, with each event in the field `event`
"""

import logging
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any, Self

import msgspec
from redis.asyncio import BlockingConnectionPool, Redis
from redis.exceptions import RedisError, ResponseError

from triagate.errors import SetupError
from triagate.store.base import Change, Record, Store, unavailable

log = logging.getLogger(__name__)
_TIMEOUT = 5

# A script does not roll back, so each change is checked whole before any of it is written, and the
# first line makes a full Redis refuse the script before it starts.
_APPLY = """#!lua
local function current(writes)
    for _, write in ipairs(writes) do
        local version = redis.call('GETRANGE', 'triagate:record:' .. write[1], 0, 9)
        if (tonumber(version) or 0) ~= write[2] then return false end
    end
    return true
end

local function drop(entry)
    for _, set in ipairs({'triagate:index:', 'triagate:free:', 'triagate:held:'}) do
        redis.call('ZREM', set .. entry[1], entry[2])
    end
end

local function apply(writes, dropped, put, events)
    if not current(writes) then return 0 end
    for _, write in ipairs(writes) do
        local key = 'triagate:record:' .. write[1]
        if write[3] then
            redis.call('SET', key, string.format('%010d', write[2] + 1) .. write[3])
        else
            redis.call('DEL', key)
        end
    end
    for _, entry in ipairs(dropped) do drop(entry) end
    for _, entry in ipairs(put) do
        local name, member, score, held_until = unpack(entry)
        drop(entry)
        redis.call('ZADD', 'triagate:index:' .. name, score, member)
        if held_until > 0 then
            redis.call('ZADD', 'triagate:held:' .. name, held_until, member)
        else
            redis.call('ZADD', 'triagate:free:' .. name, score, member)
        end
    end
    for _, event in ipairs(events) do redis.call('XADD', 'triagate:events', '*', 'event', event) end
    return 1
end

local applied = {}
for n, change in ipairs(cmsgpack.unpack(ARGV[1])) do applied[n] = apply(unpack(change)) end
return applied
"""

_LEASE = """
local index, free, held = unpack(KEYS)
for _, member in ipairs(redis.call('ZRANGEBYSCORE', held, '-inf', ARGV[1])) do
    redis.call('ZADD', free, redis.call('ZSCORE', index, member), member)
    redis.call('ZREM', held, member)
end
local first
for place = 0, math.huge do
    first = redis.call('ZRANGE', free, place, place)[1]
    if not first then return false end
    if ARGV[3] == '' or not string.find(first, ARGV[3], 1, true) then break end
end
redis.call('ZADD', held, ARGV[2], first)
redis.call('ZREM', free, first)
return first
"""


class RedisStore(Store):
    def __init__(self, client: Redis, syncs_always: bool) -> None:
        super().__init__()
        self._client = client
        self._syncs_always = syncs_always
        self._apply_script = client.register_script(_APPLY)
        self._lease_script = client.register_script(_LEASE)

    @classmethod
    async def open(cls, url: str) -> Self:
        """Refuses a Redis that could lose an acknowledged case."""
        try:
            pool = BlockingConnectionPool.from_url(
                url,
                decode_responses=True,
                protocol=2,
                timeout=_TIMEOUT,
                socket_timeout=_TIMEOUT,
                socket_connect_timeout=_TIMEOUT,
            )
        except ValueError:
            raise SetupError("The Redis URL must look like redis://HOST:PORT/0.") from None
        client = Redis.from_pool(pool)
        try:
            return cls(client, await _check_durability(client))
        except (RedisError, OSError, SetupError) as error:
            await client.aclose()
            raise SetupError(f"Cannot use Redis: {error}") from None

    async def get(self, key: str) -> Record | None:
        stored = await _call(self._client.get(f"triagate:record:{key}"))
        return None if stored is None else Record(int(stored[:10]), stored[10:])

    async def count(self, index: str) -> int:
        return int(await _call(self._client.zcard(f"triagate:index:{index}")))

    async def page(self, index: str, start: int, limit: int) -> list[tuple[str, float]]:
        key, last = f"triagate:index:{index}", start + limit - 1
        entries = await _call(self._client.zrange(key, start, last, withscores=True))
        return [(member, score) for member, score in entries]

    async def lease(self, index: str, now: float, until: float, avoid: str = "") -> str | None:
        keys = [f"triagate:{part}:{index}" for part in ("index", "free", "held")]
        member: str | None = await _call(self._lease_script(keys, [now, until, avoid]))
        return member

    async def events(self, after: str | None, limit: int) -> list[tuple[str, str]]:
        start = f"({after}" if after else "-"
        entries = await _call(self._client.xrange("triagate:events", start, count=limit))
        return [(cursor, fields["event"]) for cursor, fields in entries]

    async def earlier(self, before: str | None, limit: int) -> list[tuple[str, str]]:
        start = f"({before}" if before else "+"
        entries = await _call(self._client.xrevrange("triagate:events", start, count=limit))
        return [(cursor, fields["event"]) for cursor, fields in entries]

    async def close(self) -> None:
        await self._client.aclose()

    async def _apply(self, changes: list[Change]) -> list[bool]:
        packed = msgspec.msgpack.encode(changes)
        if self._syncs_always:
            applied = await _call(self._apply_script(args=[packed]))
        else:
            # WAITAOF covers the writes of its own connection, so the two go as one pipeline.
            both = self._client.pipeline(transaction=False)
            both.eval(_APPLY, 0, packed)
            both.waitaof(1, 0, 4000)
            applied, (synced, _) = await _call(both.execute())
            if not synced:
                raise unavailable()
        return [bool(result) for result in applied]


async def _call(reply: Awaitable[Any]) -> Any:
    try:
        return await reply
    except (RedisError, OSError) as error:
        raise unavailable() from error


async def _check_durability(client: Redis) -> bool:
    """Whether Redis syncs every write to disk without being asked."""
    fix = "Start it with: --appendonly yes --appendfsync always --maxmemory-policy noeviction"
    info = await client.info()
    if not info.get("aof_enabled"):
        raise SetupError(f"it has no append-only file, so a restart would lose cases. {fix}")
    if info.get("maxmemory_policy") != "noeviction":
        raise SetupError(f"it may evict cases when its memory is full. {fix}")
    sync = None
    with suppress(ResponseError):  # managed services hide CONFIG
        sync = (await client.config_get("appendfsync")).get("appendfsync")
    if sync == "always":
        return True
    with suppress(ResponseError):  # WAITAOF came with Redis 7.2
        if sync != "no" and await client.waitaof(1, 0, 4000):
            log.warning("Replies will wait up to a second for Redis to sync its disk. %s", fix)
            return False
    raise SetupError(f"it does not sync writes to disk before it confirms them. {fix}")
