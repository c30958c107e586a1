"""A store that is down, hung or full refuses at once, and recovers by itself."""

import asyncio
import resource
import sqlite3
from contextlib import closing

import pytest

from loadtests.servers import REDIS_PROGRAMS, Redis
from tests.review.made import FILES, new_case
from tests.store.faults import between, stopped
from tests.store.waiting import until
from tests.support import need
from triagate.errors import Unavailable
from triagate.review.ledger import open_ledger
from triagate.store import redis_setup, sqlite

pytestmark = pytest.mark.anyio


async def survives(ledger, fault, readable=False):
    """While `fault` lasts nothing is acknowledged. After it, a retry makes one case."""
    store, kept, case = ledger.store, new_case(), new_case()
    await ledger.add(kept, FILES)
    events = await store.last_event()
    with fault:
        with pytest.raises(Unavailable):
            await ledger.add(case, FILES)
        assert not store.healthy
        # Refused within a few turns of the loop, so without waiting for the store.
        again = asyncio.ensure_future(
            ledger.add(case, {} if ledger.blobs.health.writable else FILES)
        )
        for _ in range(10):
            await asyncio.sleep(0)
        assert isinstance(again.exception(), Unavailable)
        if readable:
            assert await ledger.find(kept.id)
            await asyncio.sleep(0.3)  # a probe comes round
            assert not store.healthy
    await until(lambda: store.healthy)
    await ledger.add(case, FILES)
    assert await store.last_event() == events + 1
    for each in kept, case:
        assert await ledger.file(await ledger.get(each.id), "input") == FILES["input"]


def files_limited_to(size):
    """Writes past this size fail in the kernel, as on a full disk."""
    before = resource.getrlimit(limit := resource.RLIMIT_FSIZE)
    return between(
        lambda: resource.setrlimit(limit, (size, before[1])),
        lambda: resource.setrlimit(limit, before),
    )


@pytest.mark.parametrize("program", REDIS_PROGRAMS)
async def test_redis_killed_and_full(tmp_path, program):
    with Redis(tmp_path / "redis", program=need(program)) as server:
        async with open_ledger(tmp_path, server.url) as ledger:
            await survives(ledger, between(server.kill, server.start))
            limit = server.client.config_set
            full = between(lambda: limit("maxmemory", 1), lambda: limit("maxmemory", 0))
            await survives(ledger, full, readable=True)


async def test_a_commit_whose_reply_was_lost_keeps_its_blob(redis, tmp_path, monkeypatch):
    monkeypatch.setattr(redis_setup, "TIMEOUT", 1.5)
    async with open_ledger(tmp_path, redis.url) as ledger:
        await survives(ledger, stopped(redis))  # which finds the commit waiting when it wakes


async def test_a_redis_that_comes_back_set_to_lose_cases_is_not_used(redis, tmp_path):
    async with open_ledger(tmp_path, redis.url) as ledger:
        redis.client.config_set("maxmemory", 1)
        with pytest.raises(Unavailable):
            await ledger.add(new_case(), {})
        redis.client.config_set("appendfsync", "no", "maxmemory", 0)
        await asyncio.sleep(0.6)
        assert not ledger.store.healthy
        redis.client.config_set("appendfsync", "always")
        await until(lambda: ledger.store.healthy)


async def test_a_redis_that_has_lost_its_data_takes_no_case(redis, tmp_path):
    async with open_ledger(tmp_path, redis.url) as ledger:
        redis.client.flushall()
        with pytest.raises(Unavailable):
            await ledger.add(new_case("accept"), {})
        assert not redis.client.keys()


async def test_sqlite_on_a_full_disk_and_locked(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "_LOCK_SECONDS", 0.1)
    async with open_ledger(tmp_path, None) as ledger:
        assert (tmp_path / "triagate.sqlite-wal").stat().st_size > 2**16
        with closing(sqlite3.connect(tmp_path / "triagate.sqlite", isolation_level=None)) as db:
            await survives(ledger, between(lambda: db.execute("BEGIN IMMEDIATE"), db.rollback))
        await survives(ledger, files_limited_to(2**16), readable=True)


async def test_a_full_blob_folder(redis, tmp_path):
    async with open_ledger(tmp_path, redis.url) as ledger:
        await survives(ledger, files_limited_to(len(FILES["input"]) - 1), readable=True)
        assert len([name async for page in ledger.blobs.names("cases") for name in page]) == 2
