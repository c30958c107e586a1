import asyncio
import random
from contextlib import asynccontextmanager

import pytest

from tests.review.made import FILES, new_case
from triagate.cases import Entry
from triagate.errors import SetupError, Unavailable
from triagate.review.ledger import open_ledger
from triagate.store import Change, Write, backup, open_store, redis_snapshot, sqlite
from triagate.store.archive import SEGMENT
from triagate.store.background import running
from triagate.store.freeze import frozen

pytestmark = pytest.mark.anyio


@asynccontextmanager
async def restored(file, state):
    store = await open_store(state, None)
    try:
        await backup.restore(store, file, backup.check(file))
    finally:
        await store.close()
    async with open_ledger(state, None, create=False) as ledger:
        yield ledger


async def test_a_backup_is_of_one_moment_though_writes_go_on(any_redis_url, tmp_path, monkeypatch):
    """Tokens move between slots, each move an event, and a moved token gets a new blob."""
    monkeypatch.setattr(redis_snapshot, "_PAGE", 20)
    monkeypatch.setattr(sqlite, "_PAGE", 20)
    slots, draw = range(120), random.Random(0)
    async with open_ledger(tmp_path / "old", any_redis_url) as ledger:
        store, blobs, held = ledger.store, ledger.blobs, {}

        async def move(source, target):
            blob = await blobs.put(b"%d" % target, f"slot:{target}")
            change = Change([Write(f"slot:{target}", 0, blob)], events=[f"{source} {target}"])
            change += Change([], put=[Entry("slots", str(target), target, target % 2 * 9e9)])
            if source is not None:
                taken = Entry("slots", str(source), 0)
                change += Change([Write(f"slot:{source}", 1, None)], drop=[taken])
            if await store.commit(change):
                held[target] = blob
                blob = held.pop(source, None)
            if blob:
                await blobs.delete(blob)

        async def keep_moving():
            while True:
                await move(draw.choice(list(held)), draw.choice(slots))

        await asyncio.gather(*(move(None, slot) for slot in slots[:60]))
        async with running(*(keep_moving() for _ in range(3))):
            end = await backup.back_up(store, tmp_path / "copy")
        assert await store.last_event() > end.events >= 60

    async with restored(tmp_path / "copy", tmp_path / "new") as ledger:
        store, expected = ledger.store, set()
        for _, event in await store.events(None, 10**6):
            source, target = event.split()
            expected = expected - {source} | {target}
        records = dict(zip(slots, await store.get_many([f"slot:{n}" for n in slots]), strict=True))
        found = {
            str(slot): await store.blobs.get(each.value) for slot, each in records.items() if each
        }
        assert found == {slot: slot.encode() for slot in expected}
        assert await store.page("slots", 0, 999) == [(n, int(n)) for n in sorted(expected, key=int)]
        leased = [await store.lease("slots", 0, 1) for _ in expected]
        assert set(leased) - {None} == {slot for slot in expected if int(slot) % 2 == 0}


@pytest.fixture
async def copy(tmp_path):
    async with open_ledger(tmp_path / "old", None) as ledger:
        await ledger.add(new_case(), FILES)
        await backup.back_up(ledger.store, tmp_path / "copy")
    return tmp_path / "copy"


async def test_archived_events_come_back_under_their_numbers(tmp_path):
    async with open_ledger(tmp_path / "old", None) as ledger:
        await ledger.store.commit(Change([], events=list(map(str, range(1, SEGMENT + 9)))))
        assert await ledger.store.archive(live=1)
        await backup.back_up(ledger.store, tmp_path / "copy")
    async with restored(tmp_path / "copy", tmp_path / "new") as ledger:
        events = await ledger.store.events(None, 10**6)
    assert events == [(str(n), str(n)) for n in range(1, SEGMENT + 9)]


async def test_a_damaged_backup_is_refused(copy):
    whole = copy.read_bytes()
    assert copy.stat().st_mode & 0o077 == 0
    flipped = [
        whole[:n] + bytes([whole[n] ^ 0xFF]) + whole[n + 1 :] for n in range(10, len(whole), 7)
    ]
    for content in b"", b"other", *(whole[:n] for n in range(1, len(whole), 23)), *flipped:
        copy.write_bytes(content)
        with pytest.raises(SetupError):
            backup.check(copy)


async def test_only_an_empty_store_is_restored_into(copy, tmp_path):
    old, elsewhere = tmp_path / "old", str(tmp_path / "elsewhere")
    for state, blobs in (old, None), (old, elsewhere), (tmp_path / "new", str(old / "blobs")):
        store = await open_store(state, None, blobs)
        with pytest.raises(SetupError, match="not empty"):
            await backup.restore(store, copy, backup.check(copy))
        await store.close()
    async with open_ledger(old, None) as ledger:
        assert await ledger.store.count("queue") == 1


async def test_half_a_restore_is_not_served(copy, tmp_path):
    store = await open_store(tmp_path / "new", None)
    (tmp_path / "new/blobs/cases").touch()  # where a folder must go
    with pytest.raises(Unavailable):
        await backup.restore(store, copy, backup.check(copy))
    await store.close()
    with pytest.raises(SetupError, match="has not finished"):
        async with open_ledger(tmp_path / "new", None):
            pass


async def test_one_backup_at_a_time_and_a_failed_one_leaves_no_file(tmp_path):
    async with open_ledger(tmp_path / "state", None) as ledger, frozen(ledger.store):
        with pytest.raises(SetupError, match="Another backup"):
            await backup.back_up(ledger.store, tmp_path / "copy")
    assert [path.name for path in tmp_path.iterdir()] == ["state"]
