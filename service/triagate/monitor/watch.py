"""A replica's view of the monitor: what intake must do with the next case of each model."""

import asyncio
import logging
import time
from collections.abc import Mapping
from typing import NamedTuple

from triagate.bundle import Bundle
from triagate.monitor.following import Summariser, load, saving
from triagate.monitor.summary import Summary
from triagate.store import Store
from triagate.store.background import POLL_SECONDS, running, surviving

log = logging.getLogger(__name__)

TRUST_SECONDS = 30.0


class Orders(NamedTuple):
    paused: bool
    audit_rate: float


_HALT = Orders(True, 1.0)


class Watch:
    def __init__(self, store: Store, false_alarm_cases: int, drift_audit_rate: float) -> None:
        self._store, self._drift_audit_rate = store, drift_audit_rate
        self._bundles: Mapping[str, Bundle] = {}
        self.false_alarm_cases = false_alarm_cases
        self.summariser = Summariser(store, false_alarm_cases)
        self.lag = 0.0  # the age of the oldest event that is in no summary yet
        self._orders: dict[str, Orders] = {}  # by version
        self._trusted_until = 0.0
        self._unread: str | None = None
        self._refreshing = asyncio.Lock()  # or an older reading could replace a newer one

    @property
    def trusted(self) -> bool:
        """False if the summaries cannot be read, or have stopped following the log."""
        return time.monotonic() < self._trusted_until

    def orders(self, version: str) -> Orders:
        """From memory. A replica that might have missed a pause behaves as if there were one."""
        return self._orders[version] if self.trusted else _HALT

    async def follow(self, bundles: Mapping[str, Bundle]) -> None:
        """These are about to serve. One that served before goes on from its earlier summary."""
        for bundle in bundles.values():
            await self.begin(bundle)
        await self.refresh(bundles)

    async def begin(self, bundle: Bundle) -> None:
        if not await load(self._store, bundle.version):
            await self._store.commit(saving(0, Summary.of(bundle), []))

    async def run(self) -> None:
        async with running(self.summariser.run()):
            while True:
                await asyncio.sleep(POLL_SECONDS)
                with surviving("monitor"):
                    await self.refresh()

    async def refresh(self, bundles: Mapping[str, Bundle] | None = None) -> None:
        async with self._refreshing:
            bundles = self._bundles if bundles is None else bundles
            began, unread = time.monotonic(), await self.summariser.oldest_unread()
            for name, bundle in bundles.items():
                orders = self._orders_from(bundle, (await self.summary(bundle.version))[1])
                if orders.paused and orders != self._orders.get(bundle.version):
                    log.warning("%s is paused: every case goes to review.", name)
                self._orders[bundle.version] = orders
            self._bundles = bundles
            if unread is None or unread[0] != self._unread:
                self._trusted_until = began + TRUST_SECONDS
            self._unread = unread[0] if unread else None
            self.lag = max(time.time() - unread[1], 0.0) if unread else 0.0

    async def catch_up(self) -> None:
        """Return once the orders follow from every event so far."""
        while await self.summariser.oldest_unread():
            if not await self.summariser.step():
                await asyncio.sleep(POLL_SECONDS)
        await self.refresh()

    async def summary(self, version: str) -> tuple[int, Summary]:
        found = await load(self._store, version)
        assert found, "it is stored before the model is served"
        return found

    async def set_paused(self, bundle_version: str, paused: bool, actor: str) -> None:
        """In force here on return, and on other replicas at their next refresh."""
        while True:
            version, summary = await self.summary(bundle_version)
            events = summary.set_paused(paused, actor)
            if not events or await self._store.commit(saving(version, summary, events)):
                return await self.refresh()

    def _orders_from(self, bundle: Bundle, summary: Summary) -> Orders:
        if summary.pause:
            return _HALT
        rate = bundle.manifest.spec.policy.audit_rate
        # A rate of 0 says that this site has nobody to audit.
        raised = rate and summary.drift.alarmed
        return Orders(False, max(rate, self._drift_audit_rate) if raised else rate)
