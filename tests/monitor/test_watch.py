import asyncio

from triagate.monitor import watch
from triagate.store import Change, open_store


def test_a_monitor_that_stops_following_the_log_pauses_until_it_goes_on(
    sampled, tmp_path, monkeypatch
):
    async def run():
        store = await open_store(tmp_path, None)
        watching = watch.Watch(store, {"bars": sampled}, 100_000, 0.25)
        await watching.start()
        await store.commit(Change([], events=['{"type": "key.created", "at": 0}']))
        with monkeypatch.context() as patch:
            patch.setattr(watch, "TRUST_SECONDS", 0)
            await watching.refresh()
        await watching.refresh()
        assert watching.orders("bars") == (True, 1)
        await watching.summariser.step()
        await watching.refresh()
        assert watching.orders("bars") == (False, 0.2)
        await store.close()

    asyncio.run(run())
