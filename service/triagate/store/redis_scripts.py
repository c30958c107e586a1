"""The Lua that makes a commit, and a lease, one step in Redis."""

from msgspec import msgpack

from triagate.store.changes import Change

JOURNAL = "triagate:journal"
_ONE_NEW_RECORD_AND_EVENT = 0


def arguments(changes: list[Change]) -> list[str | bytes]:
    """For APPLY: the shape of each change, then its keys with their stored values, and its events.

    Redis hashes every byte of each string that Lua makes. That would be most of the cost of a
    commit, so values come ready to be stored, and Lua only hands them on.
    """
    shapes: list[object] = []
    texts: list[str | bytes] = []
    for change in changes:
        writes, events = change.writes, change.events
        for key, version, value in writes:
            texts += f"triagate:record:{key}", "" if value is None else f"{version + 1:010d}{value}"
        texts += events
        alone = len(writes) == len(events) == 1 and not (change.drop or change.put)
        if alone and version == 0 and value is not None:
            shapes.append(_ONE_NEW_RECORD_AND_EVENT)
        else:
            shapes.append(([each.version for each in writes], change.drop, change.put, len(events)))
    return [msgpack.encode(shapes), *texts]


# A script does not roll back, so each change is checked whole before any of it is written, and the
# first line makes a full Redis refuse the script before it starts. It gives "1" or "0" a change.
APPLY = """#!lua
local call, ARGV = redis.call, ARGV
if KEYS[1] and call('EXISTS', KEYS[1]) == 0 then
    return redis.error_reply('ERR it has lost its data. Restore a backup')
end
local journal = call('EXISTS', 'triagate:journal') == 1

local function note(at, writes, dropped, put)
    local texts = {}
    for n = 1, 2 * writes do texts[n] = ARGV[at + n - 1] end
    call('RPUSH', 'triagate:journal', cmsgpack.pack({texts, dropped, put}))
end

local function unlist(name, member)
    if call('ZREM', 'triagate:free:' .. name, member) == 0 then
        call('ZREM', 'triagate:held:' .. name, member)
    end
end

local function apply(at, versions, dropped, put, events)
    for n = 1, #versions do
        local version = call('GETRANGE', ARGV[at + 2 * n - 2], '0', '9')
        if (tonumber(version) or 0) ~= versions[n] then return '0' end
    end
    local first_event = at + 2 * #versions
    for n = at, first_event - 1, 2 do
        if ARGV[n + 1] == '' then call('DEL', ARGV[n]) else call('SET', ARGV[n], ARGV[n + 1]) end
    end
    for n = 1, #dropped do
        local name, member = dropped[n][1], dropped[n][2]
        if call('ZREM', 'triagate:index:' .. name, member) == 1 then unlist(name, member) end
    end
    for n = 1, #put do
        local name, member, score, held_until = unpack(put[n])
        if call('ZADD', 'triagate:index:' .. name, score, member) == 0 then unlist(name, member) end
        if held_until > 0 then
            call('ZADD', 'triagate:held:' .. name, held_until, member)
        else
            call('ZADD', 'triagate:free:' .. name, score, member)
        end
    end
    for n = first_event, first_event + events - 1 do
        call('XADD', 'triagate:events', '0-*', 'event', ARGV[n])
    end
    if journal then note(at, #versions, dropped, put) end
    return '1'
end

local function create(at)
    if call('SETNX', ARGV[at], ARGV[at + 1]) == 0 then return '0' end
    call('XADD', 'triagate:events', '0-*', 'event', ARGV[at + 2])
    if journal then note(at, 1, {}, {}) end
    return '1'
end

local applied, at = {}, 2
for n, shape in ipairs(cmsgpack.unpack(ARGV[1])) do
    if shape == 0 then
        applied[n], at = create(at), at + 3
    else
        applied[n], at = apply(at, unpack(shape)), at + 2 * #shape[1] + shape[4]
    end
end
return table.concat(applied)
"""

LEASE = """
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
