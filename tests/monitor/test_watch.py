import asyncio

from tests.support import bars, encode
from triagate.cases import INPUT
from triagate.monitor import watch
from triagate.serving.service import open_service
from triagate.serving.settings import Settings
from triagate.store import Change, open_store


def test_a_monitor_that_stops_following_the_log_pauses_until_it_goes_on(
    sampled, tmp_path, monkeypatch
):
    async def run():
        store = await open_store(tmp_path, None)
        watching = watch.Watch(store, 100_000, 0.25)
        await watching.follow({"bars": sampled})
        await store.commit(Change([], events=['{"type": "key.created", "at": 0}']))
        with monkeypatch.context() as patch:
            patch.setattr(watch, "TRUST_SECONDS", 0)
            await watching.refresh()
        await watching.refresh()
        assert watching.orders(sampled.version) == (True, 1)
        await watching.summariser.step()
        await watching.refresh()
        assert watching.orders(sampled.version) == (False, 0.2)
        await store.close()

    asyncio.run(run())


def test_a_case_that_waits_for_a_worker_when_the_pause_comes_goes_to_review(
    bundle, tmp_path, monkeypatch
):
    async def run():
        async with open_service(Settings([bundle.path], state=tmp_path, workers=1)) as service:
            content, submit = encode(bars(1)[0][0]), service.pool.submit
            before = await service.intake.submit("ris", bundle, content, None)

            async def pausing(*job):
                await service.watch.set_paused(bundle.version, True, "chief")
                return await submit(*job)

            monkeypatch.setattr(service.pool, "submit", pausing)
            return before, await service.intake.submit("ris", bundle, content, None)

    before, case = asyncio.run(run())
    assert before.result.decision == "accept"
    assert (case.result.decision, case.result.reasons) == ("review", ["paused"])
    assert INPUT in case.files
