"""Housekeeping, by one replica at a time."""

import time

from triagate.review.ledger import Ledger
from triagate.store import Agenda, Item
from triagate.store.background import surviving

_ROUND_SECONDS = 60.0


async def keep_house(
    ledger: Ledger, keep_images_days: float | None, keep_cases_days: float | None
) -> None:
    """Runs for ever."""
    store = ledger.store
    rounds = Agenda(store, "upkeep", str)

    async def do_round(item: Item[str]) -> None:
        with surviving("archive"):
            while await store.archive():
                pass
        await store.commit(rounds.plan(item.id, item.version, "", time.time() + _ROUND_SECONDS))

    with surviving("upkeep"):
        await store.commit(rounds.plan("round", 0, "", time.time()))
    await rounds.work(do_round, 1)
