"""The parts of a running service, opened and closed together."""

import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from functools import partial

from triagate.audit import Trail
from triagate.auth import Keys
from triagate.bundle import Bundle, Ladder, open_bundle
from triagate.delivery.outbox import Destination, Outbox
from triagate.errors import SetupError, Unavailable
from triagate.monitor import Metrics
from triagate.monitor.report import Report, report
from triagate.monitor.watch import Watch
from triagate.review import Ledger, Queue
from triagate.review.ledger import open_ledger
from triagate.review.upkeep import keep_house
from triagate.serving.backlog import Backlog
from triagate.serving.intake import Intake
from triagate.serving.lifecycle import Lifecycle
from triagate.serving.lineup import Lineup, not_loaded
from triagate.serving.pool import Pool
from triagate.serving.settings import Settings
from triagate.serving.shadow import Shadows
from triagate.serving.site import Site, check_routes, read_site
from triagate.serving.spawning import reuse_large_buffers
from triagate.store.background import running
from triagate.store.health import unavailable


@dataclass
class Service:
    settings: Settings
    site: Site
    lineup: Lineup
    lifecycle: Lifecycle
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
    def bundles(self) -> dict[str, Bundle]:
        return self.lineup.bundles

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
        if not self.ledger.store.healthy:
            raise unavailable()
        await self.queue.depth()
        if not self.pool.alive:
            raise Unavailable("No worker is running.", "no_worker")
        if self.lineup.unserved:
            raise not_loaded()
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
            if (given := self.lineup.given.get(name, bundle.version)) != bundle.version:
                lines.append(
                    f"  The command line's {given} served before, and was replaced. "
                    f"POST /models/{name}/promote brings it back."
                )
        if fault := self.lineup.replicas.own.fault:
            lines.append(f"NOT READY, because the promoted models do not load: {fault}")
        return lines or ["No model is served yet. Name a bundle, or POST one to /models."]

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
    site = read_site(settings.site)
    reuse_large_buffers()

    async with AsyncExitStack() as stack:
        opening = open_ledger(settings.state, settings.redis_url, settings.blobs)
        ledger = await stack.enter_async_context(opening)
        pool = Pool(settings.max_waiting, settings.max_wait_seconds)
        stack.push_async_callback(pool.close)
        watch = Watch(ledger.store, settings.false_alarm_cases, settings.drift_audit_rate)
        lineup = Lineup(bundles, settings, ledger, pool, watch)
        stack.push_async_callback(lineup.close)
        await lineup.start(partial(check_routes, site))

        metrics = Metrics()
        metrics.backlog.set_function(lambda: round(pool.line.mean_cases, 2))
        metrics.wait.set_function(lambda: pool.wait_seconds)
        metrics.workers.set_function(lambda: pool.alive)
        metrics.lag.set_function(lambda: watch.lag)
        metrics.unserved.set_function(lambda: len(lineup.behind))
        shadows = Shadows(lineup, pool, ledger.store, settings)
        intake = Intake(lineup, pool, shadows, ledger, metrics, watch, site.of_callers())
        service = Service(
            settings,
            site,
            lineup,
            Lifecycle(lineup, ledger.store, watch, settings, site),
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
        for target in site.webhooks:
            from triagate.delivery.webhooks import Webhook

            webhook = Webhook(target, ledger)
            stack.push_async_callback(webhook.close)
            await stack.enter_async_context(service.delivering(webhook))
        async with running(
            service.backlog.run(pool.size + 1),  # the next input is read while they work
            lineup.run(),
            shadows.run(),
            watch.run(),
            service.trail.run(),
            keep_house(ledger, settings.keep_images_days, settings.keep_cases_days),
        ):
            yield service
