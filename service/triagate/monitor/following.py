"""Keeping each bundle's summary in the store up to date with the event log."""

import asyncio
import secrets
import time
from collections import defaultdict

from msgspec import json

from triagate.errors import SetupError
from triagate.monitor.events import Logged, decode
from triagate.monitor.summary import FORMAT, Summary
from triagate.store import Change, Follower, Store, Write
from triagate.store.background import HOLD_SECONDS, POLL_SECONDS, surviving
from triagate.store.follower import Checkpoint

_PAGE, _PAGES = 1000, 10
_decode = json.Decoder(Summary).decode


async def load(store: Store, version: str) -> tuple[int, Summary] | None:
    """With its record's version. None for a bundle that was never served from this store."""
    if (record := await store.get(f"monitor:{version}")) is None:
        return None
    if (summary := _decode(record.value)).format > FORMAT:
        raise SetupError("This model is monitored by a newer Triagate. Upgrade to serve it.")
    return record.version, summary


def saving(version: int, summary: Summary, events: list[str]) -> Change:
    write = Write(f"monitor:{summary.model.version}", version, json.encode(summary).decode())
    return Change([write], events=events)


class Summariser(Follower):
    """It sees every case, so it decodes few fields, and folds several pages into one commit.

    A summary holds all that it needs of its bundle, so any replica can follow for all models.
    """

    def __init__(self, store: Store, false_alarm_cases: int) -> None:
        self._store, self._key, self._identity = store, "follower:monitor", secrets.token_hex(8)
        self._false_alarm_cases = false_alarm_cases

    async def run(self) -> None:
        while True:
            with surviving("monitor"):
                while await self.step() == _PAGE * _PAGES:
                    pass
            await asyncio.sleep(POLL_SECONDS)

    async def step(self) -> int:
        version, last = await self._read()
        if last.holder != self._identity and time.time() < last.held_until:
            return 0
        cursor, taken = last.cursor, 0
        summaries: dict[str, tuple[int, Summary] | None] = {}
        news: list[str] = []
        for _ in range(_PAGES):
            if page := await self._store.events(cursor, _PAGE):
                cursor, taken = page[-1][0], taken + len(page)
            for bundle, events in _by_bundle(page).items():
                if bundle not in summaries:
                    summaries[bundle] = await load(self._store, bundle)
                if found := summaries[bundle]:
                    news += found[1].take(events, self._false_alarm_cases)
            if len(page) < _PAGE:
                break
        if not taken:
            return 0
        reached = Checkpoint(last.format, cursor, None, self._identity, time.time() + HOLD_SECONDS)
        changes = [saving(*found, []) for found in summaries.values() if found]
        change = Change.of(self._saving(version, reached), *changes, Change([], events=news))
        return taken if await self._store.commit(change) else 0

    async def next_unread(self) -> tuple[str, float] | None:
        """The cursor and time of the oldest event that is not taken in yet."""
        page = await self._store.events((await self.checkpoint()).cursor, 1)
        return (page[0][0], decode(page[0][1]).at) if page else None


def _by_bundle(page: list[tuple[str, str]]) -> dict[str, list[Logged]]:
    found = defaultdict(list)
    for _, text in page:
        if (event := decode(text)).model and event.model.version:
            found[event.model.version].append(event)
    return found
