"""Followers and agendas, on every store."""

import asyncio
import time
from contextlib import suppress
from functools import partial

import pytest

from triagate.store import Agenda, Change, Follower, Write, agenda, follower
from triagate.store.background import running, surviving

pytestmark = pytest.mark.anyio


async def total(store):
    version, value = await store.get("total") or (0, 0)
    return version, int(value)


async def add_up(store, events):
    version, value = await total(store)
    return Change([Write("total", version, str(value + sum(map(int, events))))])


def numbered(*numbers):
    return Change([], events=list(map(str, numbers)))


async def test_racing_followers_take_each_event_once(store, monkeypatch):
    monkeypatch.setattr(follower, "HOLD_SECONDS", 0)  # so that the lease protects nothing
    await store.commit(numbered(*range(4500)))
    followers = [Follower(store, "sum", partial(add_up, store)) for _ in range(4)]
    taken = 0
    while step := sum(await asyncio.gather(*(each.step() for each in followers))):
        taken += step
    assert (taken, (await total(store))[1]) == (4500, sum(range(4500)))


async def test_a_new_follower_can_skip_history_once_and_holds_its_lease(store, monkeypatch):
    monkeypatch.setattr(follower, "HOLD_SECONDS", 600)
    first, second = (Follower(store, "sum", partial(add_up, store)) for _ in range(2))
    await store.commit(numbered(100))
    await first.skip_history()
    await store.commit(numbered(1))
    await second.skip_history()
    assert await first.step() == 1
    await store.commit(numbered(2))
    assert (await second.step(), await first.step()) == (0, 1)
    assert (await total(store))[1] == 3


async def test_work_waits_until_due_and_comes_again_after_a_fault(store, monkeypatch):
    monkeypatch.setattr(agenda, "HOLD_SECONDS", 0.3)
    work, tries, finished = Agenda(store, "work", str), [], asyncio.Event()
    now = time.time()
    await store.commit(
        Change.of(
            work.plan("a", 0, "due", now),
            work.plan("b", 0, "later", now + 600),
            work.plan("c", 0, "kept", None),
        )
    )

    async def do(item):
        tries.append(item.value)
        if len(tries) == 1:
            raise RuntimeError
        await store.commit(work.strike(item.id, item.version))
        finished.set()

    async with running(work.work(do, 2)), asyncio.timeout(60):
        await finished.wait()
    assert set(tries) == {"due"}
    assert (await work.size(), await work.find("a")) == (1, None)


async def test_a_loop_stops_even_if_a_library_swallows_its_cancellation():
    async def loop():
        for _ in range(2):
            with surviving("test"), suppress(asyncio.CancelledError):
                rounds.append(True)
                await asyncio.sleep(2)

    rounds = []
    async with running(loop()):
        await asyncio.sleep(0)
    assert len(rounds) == 1
