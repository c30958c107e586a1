"""Keeping each bundle's summary in the store up to date with the event log."""

from collections import defaultdict

from msgspec import json

from triagate.errors import SetupError
from triagate.monitor.events import Logged, decode
from triagate.monitor.summary import FORMAT, Summary
from triagate.store import Change, Follower, Store, Write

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
    """A summary holds all that it needs of its bundle, so any replica can follow for all models."""

    def __init__(self, store: Store, false_alarm_cases: int) -> None:
        super().__init__(store, "monitor", self._summarise)
        self._false_alarm_cases = false_alarm_cases

    async def oldest_unread(self) -> tuple[str, float] | None:
        """The cursor and time of the first event that is not taken in yet."""
        unread = await self.next_unread()
        return unread and (unread[0], decode(unread[1]).at)

    async def _summarise(self, texts: list[str]) -> Change:
        by_bundle: dict[str, list[Logged]] = defaultdict(list)
        for event in map(decode, texts):
            if event.model and event.model.version:
                by_bundle[event.model.version].append(event)
        changes = []
        for bundle, events in by_bundle.items():
            if found := await load(self._store, bundle):
                version, summary = found
                news = summary.take(events, self._false_alarm_cases)
                changes.append(saving(version, summary, news))
        return Change.of(*changes)
