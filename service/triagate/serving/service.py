"""The parts of a running service, opened and closed together."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field

from triagate.auth import Keys
from triagate.bundle import Bundle, open_bundle
from triagate.cases import ModelId
from triagate.delivery.outbox import Destination, Outbox
from triagate.errors import SetupError
from triagate.monitor import Metrics
from triagate.monitor.report import Report, report
from triagate.monitor.watch import Watch
from triagate.review import Ledger, Queue
from triagate.review.ledger import open_ledger
from triagate.serving.backlog import Backlog
from triagate.serving.intake import Intake
from triagate.serving.pool import Pool
from triagate.serving.settings import Settings
from triagate.serving.site import Site, read_site
from triagate.store.background import running


@dataclass(frozen=True)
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
    outboxes: list[Outbox] = field(default_factory=list)

    def not_certified_because(self, model: str) -> str | None:
        rule = self.bundles[model].manifest.spec.policy.rule
        unproven = None if rule == "certified" else f'its policy has rule = "{rule}"'
        return self.pool.models[model].fault or unproven

    async def reports(self) -> list[Report]:
        return [await report(bundle, self.watch, self.ledger) for bundle in self.bundles.values()]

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
        pool = Pool(list(bundles.values()), settings.device, settings.workers)
        stack.push_async_callback(pool.close)
        await pool.start()

        metrics = Metrics()
        metrics.backlog.set_function(lambda: pool.backlog)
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
            Keys(ledger.store, settings.admin_key),
            metrics,
            watch,
        )
        for name, bundle in bundles.items():
            await ledger.register(ModelId(name, bundle.version), bundle.manifest.spec)
            certified = not service.not_certified_because(name)
            metrics.serving(name, bundle.version, pool.models[name].device, certified)
        for target in site.webhooks:
            from triagate.delivery.webhooks import Webhook

            webhook = Webhook(target, ledger)
            stack.push_async_callback(webhook.close)
            await stack.enter_async_context(service.delivering(webhook))
        # One more than there are workers, so that the next input is read while they work.
        async with running(service.backlog.run(pool.size + 1), watch.run()):
            yield service
