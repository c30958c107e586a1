"""A restored store must behave as the one that was copied, or say how it falls short."""

import asyncio

import pytest

from tests.review.made import FILES, new_case
from triagate.auth import Caller, Keys
from triagate.errors import Unauthenticated
from triagate.review.ledger import open_ledger
from triagate.store import backup, open_store, redis_snapshot

pytestmark = pytest.mark.anyio


async def test_a_key_made_during_a_backup_can_be_revoked_after_a_restore(
    shared_redis, tmp_path, monkeypatch
):
    scan, made = redis_snapshot._scan, []
    async with open_ledger(tmp_path / "old", shared_redis("redis-server").url) as ledger:

        async def scan_after_a_new_key(client):
            made.append(await Keys(ledger.store, None).create(Caller("ward", ["predict"]), "ada"))
            async for patch in scan(client):
                yield patch

        monkeypatch.setattr(redis_snapshot, "_scan", scan_after_a_new_key)
        end = await backup.back_up(ledger.store, tmp_path / "copy")
    store = await open_store(tmp_path / "new", None)
    try:
        await backup.restore(store, tmp_path / "copy", end)
        keys, key = Keys(store, None), made[0].encode()
        assert (await keys.admit(key)).name == "ward"
        await asyncio.wait_for(keys.revoke("ward", "ada"), 20)
        with pytest.raises(Unauthenticated):
            await keys.admit(key)
    finally:
        await store.close()


async def test_a_backup_says_so_if_images_were_already_lost(tmp_path, caplog):
    async with open_ledger(tmp_path / "old", None) as ledger:
        case, _ = [await ledger.add(new_case(), FILES) for _ in range(2)]
        await backup.back_up(ledger.store, tmp_path / "whole")
        assert "lacks" not in caplog.text
        await ledger.blobs.delete(case.files["input"])
        await backup.back_up(ledger.store, tmp_path / "damaged")
    backup.check(tmp_path / "damaged")
    assert caplog.text.count("lacks 1 of its cases' files") == 2
