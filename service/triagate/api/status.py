"""How the service is doing."""

import math

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from triagate.api.common import Anyone, Monitor, Running, reply
from triagate.errors import Unavailable
from triagate.monitor.series import Series
from triagate.store.health import unavailable

router = APIRouter()


@router.get("/healthz")
async def alive() -> Response:
    """200 while the process runs."""
    return reply({"status": "ok"})


@router.get("/readyz", responses={503: {"description": "It cannot, or it is stopping"}})
async def ready(service: Running) -> Response:
    """200 while a case could be decided and stored."""
    return reply(await service.readiness())


@router.get("/models")
async def models(_: Anyone, service: Running) -> Response:
    """Each served model, where it runs, and its certificate."""
    listing = []
    for name, bundle in service.bundles.items():
        loaded, spec = service.pool.models[name], bundle.manifest.spec
        listing.append(
            {
                "name": name,
                "version": bundle.version,
                "device": loaded.device,
                "ladder": loaded.ladder,
                "passed_over": loaded.passed_over,
                "certified": not service.not_certified_because(name),
                "not_certified_because": service.not_certified_because(name),
                "certificate": service.ladder(name).certificate.model_dump(),
                **spec.model_dump(include={"task", "classes", "input", "uncertainty", "policy"}),
            }
        )
    return reply(listing)


@router.get("/metrics")
async def metrics(_: Monitor, service: Running) -> Response:
    """Prometheus text format."""
    service.metrics.forget_models()
    for name, bundle in service.bundles.items():
        loaded, certified = service.pool.models[name], not service.not_certified_because(name)
        service.metrics.serving(name, bundle.version, loaded.device, loaded.ladder, certified)
    counts = {
        service.metrics.queue_depth: service.queue.depth,
        service.metrics.pending: service.ledger.submissions.size,
    }
    for outbox in service.outboxes:
        counts[service.metrics.owed.labels(outbox.agenda.name)] = outbox.agenda.size
    try:
        if not service.ledger.store.healthy:
            raise unavailable()
        for gauge, count in counts.items():
            gauge.set(await count())
        reports = await service.reports()
    except Unavailable:
        for gauge in counts:
            gauge.set(math.nan)
        reports = []
    text = generate_latest(service.metrics.registry) + generate_latest(Series(reports))
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
