"""The parts of a running service, opened and closed together."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from triagate.auth import Keys
from triagate.bundle import Bundle, open_bundle
from triagate.cases import ModelId
from triagate.errors import SetupError
from triagate.monitor import Metrics
from triagate.review import Ledger, Queue
from triagate.serving.intake import Intake
from triagate.serving.pool import Pool
from triagate.serving.settings import Settings
from triagate.store import Blobs, open_store


@dataclass(frozen=True)
class Service:
    settings: Settings
    bundles: dict[str, Bundle]
    pool: Pool
    ledger: Ledger
    intake: Intake
    queue: Queue
    keys: Keys
    metrics: Metrics


@asynccontextmanager
async def open_service(settings: Settings) -> AsyncIterator[Service]:
    bundles: dict[str, Bundle] = {}
    for bundle in map(open_bundle, settings.bundles):
        if bundles.setdefault(bundle.name, bundle) is not bundle:
            raise SetupError(f"Two bundles are named {bundle.name}. Serve one of them.")
    try:
        settings.state.mkdir(mode=0o700, parents=True, exist_ok=True)
        blobs = Blobs(settings.state / "inputs")
    except OSError as error:
        raise SetupError(f"Cannot use {settings.state} for state: {error.strerror}.") from None

    async with AsyncExitStack() as stack:
        store = await open_store(settings.state, settings.redis_url)
        stack.push_async_callback(store.close)
        ledger = await Ledger.open(store, blobs)
        pool = Pool(list(bundles.values()), settings.device, settings.workers)
        stack.push_async_callback(pool.close)
        await pool.start()

        metrics = Metrics()
        metrics.backlog.set_function(lambda: pool.backlog)
        metrics.workers.set_function(lambda: pool.alive)
        for name, bundle in bundles.items():
            await ledger.register(ModelId(name, bundle.version), bundle.manifest.spec)
            loaded = pool.models[name]
            metrics.serving(name, bundle.version, loaded.device, certified=not loaded.fault)
        yield Service(
            settings,
            bundles,
            pool,
            ledger,
            Intake(bundles, pool, ledger, metrics),
            Queue(ledger, settings.lease_seconds),
            Keys(store, settings.admin_key),
            metrics,
        )
