"""The Lua that makes a commit, and a lease, one step in Redis."""

JOURNAL = "triagate:journal"

# A script does not roll back, so each change is checked whole before any of it is written, and the
# first line makes a full Redis refuse the script before it starts. Each call into Redis costs more
# than all the Lua around it, so a new record is checked and written by one.
APPLY = """#!lua
local call = redis.call

local function write(writes)
    local only = #writes == 1 and writes[1]
    if only and only[2] == 0 and only[3] then
        return call('SETNX', 'triagate:record:' .. only[1], '0000000001' .. only[3]) == 1
    end
    for _, each in ipairs(writes) do
        local version = call('GETRANGE', 'triagate:record:' .. each[1], '0', '9')
        if (tonumber(version) or 0) ~= each[2] then return false end
    end
    for _, each in ipairs(writes) do
        local key = 'triagate:record:' .. each[1]
        if each[3] then
            call('SET', key, string.format('%010d', each[2] + 1) .. each[3])
        else
            call('DEL', key)
        end
    end
    return true
end

local function unlist(name, member)
    if call('ZREM', 'triagate:free:' .. name, member) == 0 then
        call('ZREM', 'triagate:held:' .. name, member)
    end
end

local function apply(writes, dropped, put, events)
    if not write(writes) then return 0 end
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
    for n = 1, #events do call('XADD', 'triagate:events', '0-*', 'event', events[n]) end
    return 1
end

local applied, journal = {}, call('EXISTS', 'triagate:journal') == 1
for n, change in ipairs(cmsgpack.unpack(ARGV[1])) do applied[n] = apply(unpack(change)) end
if journal then call('RPUSH', 'triagate:journal', ARGV[1], cmsgpack.pack(applied)) end
return applied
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
