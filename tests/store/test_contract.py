"""What every store must do."""

import asyncio

import pytest

from triagate.cases import Entry
from triagate.errors import TriagateError
from triagate.store import Change, Write, open_store
from triagate.store.archive import SEGMENT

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


async def test_reads_that_share_a_trip_each_get_their_own(store):
    await store.commit(Change([Write(f"k{n}", 0, str(n)) for n in range(0, 2500, 2)]))
    records = await store.get_many([f"k{n}" for n in range(2500)])
    assert records == [None if n % 2 else (1, str(n)) for n in range(2500)]


async def test_archived_events_keep_their_numbers_for_every_reader(store, any_redis_url, tmp_path):
    count = 2 * SEGMENT + 50
    log = [(str(n), f"é\n{n}") for n in range(1, count + 1)]
    await store.commit(Change([], events=[text for _, text in log]))
    assert not await store.archive(live=SEGMENT + 51)
    assert await asyncio.gather(store.archive(live=50), store.archive(live=50)) == [True, True]
    while await store.archive(live=50):
        pass
    assert len(await store._live_events(1, count)) == 50

    other = await open_store(tmp_path, any_redis_url)
    for after, limit in (0, count + 9), (0, 3), (SEGMENT - 2, 5), (count - 52, 5), (count, 5):
        assert await other.events(str(after), limit) == log[after : after + limit]
        assert await other.earlier(str(after + 1), limit) == log[:after][::-1][:limit]
    await other.commit(Change([], events=["next"]))
    assert await store.earlier(None, 1) == [(str(count + 1), "next")]
    await other.close()

    for segment in (tmp_path / "blobs/events").iterdir():
        segment.write_bytes(segment.read_bytes()[:-9])
    with pytest.raises(TriagateError, match="missing or damaged"):
        await store.events(None, 1)
