"""The parts of a running service, opened and closed together."""

import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field

from triagate.audit import Trail
from triagate.auth import Keys
from triagate.bundle import Bundle, Ladder, open_bundle
from triagate.cases import ModelId
from triagate.delivery.outbox import Destination, Outbox
from triagate.errors import SetupError, Unavailable
from triagate.monitor import Metrics
from triagate.monitor.report import Report, report
from triagate.monitor.watch import Watch
from triagate.review import Ledger, Queue
from triagate.review.ledger import open_ledger
from triagate.serving.backlog import Backlog
from triagate.serving.crew import Crew
from triagate.serving.intake import Intake
from triagate.serving.pool import Pool
from triagate.serving.settings import Settings
from triagate.serving.site import Site, read_site
from triagate.store.background import running
from triagate.store.base import unavailable


@dataclass
class Service:
    settings: Settings
    site: Site
    bundles: dict[str, Bundle]
    pool: Pool
    ledger: Ledger
    intake: Intake
    backlog: Backlog
    queue: Queue
    keys: Keys
    metrics: Metrics
    watch: Watch
    trail: Trail
    outboxes: list[Outbox] = field(default_factory=list)
    _drained_by: float | None = None

    @property
    def draining(self) -> bool:
        return self._drained_by is not None

    def drain(self) -> float:
        """Ask for no more work. Returns the monotonic time by which the rest must be done."""
        self._drained_by = self._drained_by or time.monotonic() + self.settings.drain_seconds
        return self._drained_by

    async def readiness(self) -> dict[str, object]:
        """Raises Unavailable unless a case could be decided and stored."""
        if self.draining:
            raise Unavailable("This replica is stopping.", "draining")
        if not getattr(self.ledger.store, "healthy", True):
            raise unavailable()
        await self.queue.depth()
        if not self.pool.alive:
            raise Unavailable("No worker is running.", "no_worker")
        loads = self.pool.models
        models = {
            name: {
                "version": bundle.version,
                "ladder": loads[name].ladder,
                "certified": not self.not_certified_because(name),
            }
            for name, bundle in self.bundles.items()
        }
        device = ", ".join(sorted({loaded.device for loaded in loads.values()}))
        return {"status": "ready", "device": device, "models": models}

    def ladder(self, model: str) -> Ladder:
        return self.bundles[model].manifest.ladder(self.pool.models[model].ladder)

    def announcement(self) -> list[str]:
        lines = []
        for name, bundle in self.bundles.items():
            loaded, certificate = self.pool.models[name], self.ladder(name).certificate
            if reason := self.not_certified_because(name):
                effect = "REVIEWS EVERY CASE" if loaded.fault else "NOT CERTIFIED"
                standing = f"{effect}, because {reason}"
            else:
                standing = (
                    f"certified for at most {100 * certificate.bounds[0].limit:g}% error "
                    f"with {100 * certificate.confidence:g}% confidence"
                )
            where = f"on {loaded.device} with the {loaded.ladder} ladder"
            lines.append(f"{name} {bundle.version} {where}: {standing}")
            if loaded.passed_over:
                lines.append(f"  {loaded.passed_over}")
        return lines

    def not_certified_because(self, model: str) -> str | None:
        rule = self.bundles[model].manifest.spec.policy.rule
        unproven = None if rule == "certified" else f'its policy has rule = "{rule}"'
        return self.pool.models[model].fault or unproven

    async def reports(self) -> list[Report]:
        served = [(bundle, self.ladder(name)) for name, bundle in self.bundles.items()]
        return [await report(*each, self.watch, self.ledger) for each in served]

    @asynccontextmanager
    async def delivering(self, destination: Destination) -> AsyncIterator[None]:
        """A new destination hears of what happens from now on."""
        outbox = Outbox(self.ledger.store, destination)
        await outbox.follower.skip_history()
        self.outboxes.append(outbox)
        async with running(outbox.run()):
            yield


@asynccontextmanager
async def open_service(settings: Settings) -> AsyncIterator[Service]:
    bundles: dict[str, Bundle] = {}
    for bundle in map(open_bundle, settings.bundles):
        if bundles.setdefault(bundle.name, bundle) is not bundle:
            raise SetupError(f"Two bundles are named {bundle.name}. Serve one of them.")
    site = read_site(settings.site, bundles)

    async with AsyncExitStack() as stack:
        ledger = await stack.enter_async_context(open_ledger(settings.state, settings.redis_url))
        pool = Pool(settings.max_waiting, settings.max_wait_seconds)
        stack.push_async_callback(pool.close)
        pool.employ(await Crew(bundles.values(), settings.device, settings.workers).start())

        metrics = Metrics()
        metrics.backlog.set_function(lambda: round(pool.line.mean_cases, 2))
        metrics.wait.set_function(lambda: pool.wait_seconds)
        metrics.workers.set_function(lambda: pool.alive)
        watch = Watch(ledger.store, bundles, settings.false_alarm_cases, settings.drift_audit_rate)
        await watch.start()
        metrics.lag.set_function(lambda: watch.lag)
        intake = Intake(bundles, pool, ledger, metrics, watch, site.of_callers())
        service = Service(
            settings,
            site,
            bundles,
            pool,
            ledger,
            intake,
            Backlog(intake, ledger),
            Queue(ledger, settings.lease_seconds, settings.second_reads),
            Keys(ledger.store, settings.admin_key, settings.rate_limit),
            metrics,
            watch,
            Trail(ledger),
        )
        for name, bundle in bundles.items():
            await ledger.register(ModelId(name, bundle.version), bundle.manifest.spec)
        for target in site.webhooks:
            from triagate.delivery.webhooks import Webhook

            webhook = Webhook(target, ledger)
            stack.push_async_callback(webhook.close)
            await stack.enter_async_context(service.delivering(webhook))
        # One more than there are workers, so that the next input is read while they work.
        async with running(service.backlog.run(pool.size + 1), watch.run(), service.trail.run()):
            yield service
