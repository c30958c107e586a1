"""What reading the archive costs, counted in blobs fetched."""

from contextlib import suppress

import pytest

from triagate.errors import TriagateError
from triagate.store import Change, archive, base, open_store

pytestmark = pytest.mark.anyio

SEGMENT, COUNT = 50, 1020


@pytest.fixture
async def store(tmp_path, monkeypatch):
    """Each event is its own number, and 20 segments are archived."""
    for module in (archive, base):
        monkeypatch.setattr(module, "SEGMENT", SEGMENT)
    opened = await open_store(tmp_path, None)
    await opened.commit(Change([], events=[str(number) for number in range(1, COUNT + 1)]))
    while await opened.archive(live=1):
        pass
    yield opened
    await opened.close()


@pytest.fixture
def fetched(store, monkeypatch):
    names, get = [], store.blobs.get
    monkeypatch.setattr(store.blobs, "get", lambda name: names.append(name) or get(name))
    return names


async def test_finding_a_place_in_the_log_reads_one_segment_at_most(store, fetched, monkeypatch):
    monkeypatch.setattr(archive, "_CACHE_BYTES", 0)
    assert (await store.first_event(lambda _: True), fetched) == (1, [])
    for wanted in (2, 50, 51, 52, 777, 1000, 1001, 1002, COUNT, COUNT + 1):
        fetched.clear()
        assert await store.first_event(lambda event, wanted=wanted: int(event) >= wanted) == wanted
        assert len(fetched) <= 1


async def test_readers_at_different_places_fetch_each_segment_once(store, fetched):
    for cursor in range(0, 200, 10):
        for ahead in (0, 300, 600):
            page = await store.events(str(ahead + cursor), 10)
            assert [int(event) - ahead - cursor for _, event in page] == list(range(1, 11))
    assert len(fetched) == len(set(fetched)) == 12


async def test_segments_in_memory_are_bounded(store, fetched, monkeypatch):
    monkeypatch.setattr(archive, "_CACHE_BYTES", 1000)
    await store.events(None, COUNT)
    await store.events(None, 1)
    assert fetched[20:] == fetched[:1]


async def test_damage_anywhere_in_a_segment_is_never_read_as_events(store, tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "_CACHE_BYTES", 0)
    path = min((tmp_path / "blobs/events").iterdir())
    whole, events = path.read_bytes(), await store.events(None, SEGMENT)
    for place in range(len(whole)):
        for damaged in (
            whole[:place],
            whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :],
        ):
            await store.events(str(SEGMENT), 1)  # which takes its place in memory
            path.write_bytes(damaged)
            with suppress(TriagateError):
                assert await store.events(None, SEGMENT) == events  # gzip's header has spare bits
