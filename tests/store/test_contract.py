"""What every store must do."""

import asyncio

import pytest

from loadtests.servers import Redis
from tests.support import need
from triagate.cases import Entry
from triagate.errors import SetupError, Unavailable
from triagate.store import Change, Write, open_store

pytestmark = pytest.mark.anyio


async def test_a_change_applies_whole_or_not_at_all(store):
    assert await store.commit(Change([Write("a", 0, "één")]))
    both = [Write("b", 0, "two"), Write("a", 0, "again")]
    assert not await store.commit(Change(both, put=[Entry("i", "m", 1)], events=["e"]))
    assert (await store.get("a"), await store.get("b")) == ((1, "één"), None)
    assert (await store.count("i"), await store.events(None, 9)) == (0, [])
    assert await store.commit(Change([Write("a", 1, None)]))
    assert await store.get("a") is None


async def test_one_of_many_racing_writers_wins(store):
    changes = [Change([Write("a", 0, str(n))], events=[str(n)]) for n in range(700)]
    won = await asyncio.gather(*map(store.commit, changes))
    assert sum(won) == 1
    assert [event for _, event in await store.events(None, 9)] == [str(won.index(True))]


async def test_an_index_is_sorted_counted_and_paged(store):
    entries = [Entry("i", "c", 1.5), Entry("i", "a", 1798765432.123456), Entry("i", "b", 1.5)]
    await store.commit(Change([], put=[*entries, Entry("other", "z", 0)]))
    await store.commit(Change([], put=entries[:1]))
    assert await store.count("i") == 3
    assert await store.page("i", 1, 5) == [("c", 1.5), ("a", 1798765432.123456)]
    await store.commit(Change([], drop=entries[:2]))
    assert (await store.page("i", 0, 5), await store.count("i")) == ([("b", 1.5)], 1)


async def test_a_lease_is_exclusive_until_it_runs_out(store):
    await store.commit(Change([], put=[Entry("i", f"m{n}", n) for n in range(3)]))
    leased = await asyncio.gather(*(store.lease("i", 0, 10) for _ in range(5)))
    assert sorted(filter(None, leased)) == ["m0", "m1", "m2"]
    await store.commit(Change([], put=[Entry("i", "m0", 0, held_until=30)]))
    assert await store.lease("i", 9, 20) is None
    assert [await store.lease("i", 10, 20) for _ in range(3)] == ["m1", "m2", None]
    assert await store.count("i") == 3


async def test_events_are_read_on_from_a_cursor(store):
    await store.commit(Change([], events=[str(n) for n in range(12)]))
    first = await store.events(None, 10)
    rest = await store.events(first[-1][0], 10)
    assert [event for _, event in first + rest] == [str(n) for n in range(12)]


@pytest.mark.parametrize(
    "option", ["--appendonly no", "--maxmemory-policy allkeys-lru", "--appendfsync no"]
)
async def test_a_redis_that_could_lose_cases_is_refused(tmp_path, option):
    need("redis-server")
    with Redis(tmp_path, *option.split()) as redis, pytest.raises(SetupError, match="Start it"):
        await open_store(tmp_path, redis.url)


async def test_a_full_redis_writes_nothing(redis, tmp_path):
    store = await open_store(tmp_path, redis.url)
    redis.client.config_set("maxmemory", 1)
    with pytest.raises(Unavailable):
        await store.commit(Change([Write("a", 0, "x")], drop=[Entry("i", "m", 0)]))
    assert await store.get("a") is None
    await store.close()


async def test_a_redis_that_syncs_every_second_is_waited_for(redis, tmp_path):
    if not redis.client.execute_command("COMMAND DOCS", "waitaof"):
        pytest.skip("WAITAOF came with Redis 7.2")
    redis.client.config_set("appendfsync", "everysec")
    store = await open_store(tmp_path, redis.url)
    redis.client.config_resetstat()
    assert await store.commit(Change([Write("a", 0, "x")]))
    assert redis.client.info("commandstats")["cmdstat_waitaof"]["calls"] == 1
    await store.close()
