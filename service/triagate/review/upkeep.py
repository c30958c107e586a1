"""Housekeeping, by one replica at a time: retention, old events, and orphan blobs."""

import asyncio
import time

from msgspec import json

from triagate.cases import FORMAT
from triagate.cases.notes import entry
from triagate.review.ledger import Ledger
from triagate.review.retention import ACTOR, DAY, Retention
from triagate.store import Agenda, Change, Item, Store, Write
from triagate.store.background import POLL_SECONDS, surviving
from triagate.store.sweep import delete_discarded, sweep

_ROUND_SECONDS = 60.0
_SWEEP_SECONDS = 900.0


async def keep_house(
    ledger: Ledger, keep_images_days: float | None, keep_cases_days: float | None
) -> None:
    """Runs for ever."""
    store = ledger.store
    chores = Agenda(store, "upkeep", str)
    retentions = []
    if keep_cases_days is not None:
        retentions.append(Retention(ledger, "cases", keep_cases_days))
    if keep_images_days is not None:
        retentions.append(Retention(ledger, "images", keep_images_days))
    periods = [days * DAY for days in (keep_images_days, keep_cases_days) if days is not None]
    pause = max(1.0, min([_ROUND_SECONDS, *periods]))

    async def do(item: Item[str]) -> None:
        if item.id == "sweep":
            await sweep(store, ledger.identity.created_at, time.time())
            due = time.time() + _SWEEP_SECONDS
        else:
            for retention in retentions:
                with surviving("retention"):
                    await retention.run_once()
            with surviving("retention"):
                await delete_discarded(store)
            with surviving("archive"):
                while await store.archive():
                    pass
            due = time.time() + pause
        await store.commit(chores.plan(item.id, item.version, "", due))

    while True:
        with surviving("upkeep"):
            await _note_settings(store, keep_images_days, keep_cases_days)
            for chore in ("round", "sweep"):
                item = await chores.find(chore)
                await store.commit(chores.plan(chore, item.version if item else 0, "", time.time()))
            break
        await asyncio.sleep(POLL_SECONDS)
    await chores.work(do, 1)


async def _note_settings(store: Store, images_days: float | None, cases_days: float | None) -> None:
    """An event, if they differ from those of the replica that last started."""
    settings = {"keep_images_days": images_days, "keep_cases_days": cases_days}
    value = json.encode({"format": FORMAT} | settings).decode()
    record = await store.get("retention")
    if record.value != value if record else settings != dict.fromkeys(settings):
        write = Write("retention", record.version if record else 0, value)
        await store.commit(Change([write], events=[entry(ACTOR, "retention.set", **settings)]))
