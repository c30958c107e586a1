import asyncio
import json
import time

import pytest

from tests.review.made import DAY, FILES, new_case, settle
from tests.store.waiting import until
from triagate import cases
from triagate.cases import Failure, Submission
from triagate.delivery.outbox import Outbox
from triagate.errors import NotFound
from triagate.review import debts
from triagate.review.ledger import open_ledger
from triagate.review.retention import Retention
from triagate.review.upkeep import keep_house
from triagate.store import Agenda, Change, follower
from triagate.store.background import running
from triagate.store.sweep import delete_discarded

pytestmark = pytest.mark.anyio


@pytest.fixture
async def ledger(any_redis_url, tmp_path, monkeypatch):
    monkeypatch.setattr(follower, "HOLD_SECONDS", 0)
    async with open_ledger(tmp_path, any_redis_url) as opened:
        yield opened


async def stored(ledger, decision="review", days_old=0, submitted_at=None):
    files = FILES if decision == "review" else {}
    return await ledger.add(new_case(decision, days_old), files, submitted_at)


async def left(ledger, what, days, *among):
    await Retention(ledger, what, days).run_once()
    await delete_discarded(ledger.store)
    return [await ledger.find(case.id) for case in among]


async def removals(ledger):
    events = [json.loads(text) for _, text in await ledger.store.events(None, 10**5)]
    return [(each["type"], each["case_id"]) for each in events if "removed" in each["type"]]


async def test_images_go_and_then_cases_but_never_an_open_one(ledger, tmp_path):
    waiting, early, late = [await stored(ledger, days_old=100) for _ in range(3)]
    accepted = await stored(ledger, "accept", 100)
    await settle(ledger, early, days_ago=50)
    await settle(ledger, late, days_ago=5)

    found = await left(ledger, "images", 30, waiting, early, late)
    assert [set(case.files) for case in found] == [set(FILES), {"mask.png"}, set(FILES)]
    with pytest.raises(NotFound, match="retention"):
        await ledger.file(found[1], "input")
    assert len(list(tmp_path.glob("blobs/cases/*/*"))) == 2

    everyone = waiting, early, late, accepted
    assert list(map(bool, await left(ledger, "cases", 60, *everyone))) == [True, True, True, False]
    assert list(map(bool, await left(ledger, "cases", 0, *everyone))) == [True, False, False, False]
    assert await ledger.file(waiting, "input") == FILES["input"]
    await settle(ledger, waiting)
    assert await left(ledger, "cases", 0, waiting) == [None]

    assert await removals(ledger) == [
        ("case.images_removed", early.id),
        *(("case.removed", case.id) for case in (accepted, early, late, waiting)),
    ]
    keys = [key async for patch in ledger.store.snapshot() for key, _ in patch.records]
    assert not [key for key in keys if key.startswith(("case:", "file:"))]
    assert not list(tmp_path.glob("blobs/cases/*/*"))


class Receiver:
    name = "webhook/registry"

    async def send(self, delivery):
        pass


async def test_what_is_owed_to_a_webhook_stays_until_it_is_sent(ledger):
    store, outbox = ledger.store, Outbox(ledger.store, Receiver())
    await store.commit(debts.still_configured(Receiver.name))
    owed, plain = await stored(ledger, "accept", 9, 1.0), await stored(ledger, "accept", 9)
    assert await left(ledger, "cases", 1, owed, plain) == [owed, plain]
    await outbox.follower.step()
    assert await left(ledger, "cases", 1, owed, plain) == [owed, None]

    async def sent():
        return not await outbox.agenda.size()

    async with running(outbox.run()):
        await until(sent)
    assert await left(ledger, "cases", 1, owed) == [None]
    assert await store.count("spared/cases") == 0


async def test_a_case_waits_for_the_pacs_unless_that_is_long_retired(ledger, monkeypatch):
    store, case = ledger.store, await stored(ledger, days_old=9)
    await settle(ledger, case, days_ago=9)
    await store.commit(Agenda(store, "sources", str).plan(case.id, 0, "identifiers", None))
    await store.commit(debts.still_configured("pacs"))
    await Outbox(store, type("Pacs", (), {"name": "pacs"})).follower.step()
    assert "input" in (await left(ledger, "images", 1, case))[0].files
    assert await left(ledger, "cases", 1, case) != [None]
    monkeypatch.setattr(debts, "_RETIRED_SECONDS", 0)
    monkeypatch.setattr(debts, "_STARTING_SECONDS", 0)
    assert await left(ledger, "cases", 1, case) == [None]
    assert await store.get(debts.source_key(case.id)) is None


async def test_a_failed_submission_goes_and_a_pending_one_keeps_its_case(ledger):
    at, submissions = time.time() - 9 * DAY, ledger.submissions
    failed = Submission("f", "ward", "bars", at, failure=Failure("unreadable_input", "", at))
    event = Change([], events=[cases.encode(cases.failed(failed)).decode()])
    await ledger.store.commit(submissions.plan("f", 0, failed, None) + event)
    case = await stored(ledger, "accept", 9)
    pending = Submission(case.id, "ward", "bars", at, blob="held/input")
    await ledger.store.commit(submissions.plan(case.id, 0, pending, at))
    assert await left(ledger, "cases", 1, case) == [case]
    assert await removals(ledger) == [("case.removed", "f")]
    assert await submissions.find("f") is None


async def test_a_clock_that_ran_ahead_holds_up_no_other_case(ledger):
    ahead, old = await stored(ledger, "accept", -400), await stored(ledger, "accept", 9)
    assert await left(ledger, "cases", 1, ahead, old) == [ahead, None]


async def test_two_replicas_turn_retention_on_for_old_cases_and_remove_each_once(ledger):
    old = await asyncio.gather(*(stored(ledger, "accept", 9) for _ in range(2100)))
    new = await stored(ledger, "accept")

    async def done():
        return not await ledger.find(old[-1].id)

    async with running(keep_house(ledger, 1, 2), keep_house(ledger, 1, 2)):
        await until(done)
    assert await removals(ledger) == [("case.removed", case.id) for case in old]
    assert await ledger.find(new.id)
