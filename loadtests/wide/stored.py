"""A store that holds a million cases, a tenth of them waiting for a reader."""

import asyncio
import gc
import time
from datetime import UTC, datetime
from functools import partial

import psutil

from loadtests.servers import Redis
from loadtests.wide import measure
from loadtests.wide.browser import DRAWN, chromium, has
from loadtests.wide.measure import FLAT
from loadtests.wide.models import Model
from loadtests.wide.ways import Service
from tests.support import encode, strange_case
from triagate import inputs
from triagate.bundle import open_bundle
from triagate.cases import Case
from triagate.cases.records import INPUT
from triagate.pipeline import Gate
from triagate.review.ledger import open_ledger

_AT_ONCE = 1000
_IDLE_PERCENT = 10


def sqlite(timings, work, quick):
    _run(timings, work, quick, "SQLite", None)


def redis(timings, work, quick):
    with Redis(work / "redis") as server:
        _run(timings, work, quick, "Redis", server.url)


def _run(timings, work, quick, store, url):
    model, have = Model(work / "model").built(), 0
    service = Service([model], work, *(["--redis-url", url] if url else []))
    with service:  # which registers the model, so that its cases are monitored
        pass
    for count in (1000, 10_000) if quick else (100_000, 1_000_000):
        asyncio.run(_fill(work / "state", url, model, count - have))
        have = count

        def note(name, *how, count=count, expected=FLAT):
            timings.note(f"{name}: {store}", f"{count:,} stored", *how, expected=expected)

        note("start-up", measure.start, service)
        try:
            caught_up = partial(_catch_up, service)
            note(
                "catching up on the log", measure.call, caught_up, service, expected=measure.LINEAR
            )
            for name, action in _requests(service, model).items():
                note(name, measure.call, action, service, 3 if quick or "finds" in name else 50)
            with chromium() as load:
                for page, ready in (
                    ("monitoring", has("main .cards > *")),
                    ("cases", has("main tbody tr")),
                    ("review", DRAWN),
                ):
                    loading = partial(load, service, page, ready)
                    note(f"{page} page", measure.call, loading, service, 3)
        finally:
            service.stop()


def _requests(service, model):
    def claim():
        held = service.post("/reviews/claim").json()
        service.post(f"/reviews/{held['case_id']}/release", json={"lease": held["lease"]})

    def search(**query):
        """To the first full page or the end, as the console goes on while there is a cursor."""
        while not (page := service.get("/cases", **query).json())["cases"] and page["cursor"]:
            query["cursor"] = page["cursor"]

    long_ago = datetime(2000, 1, 1, tzinfo=UTC).isoformat()
    return {
        "/predict": partial(service.post, "/predict", content=encode(model.cases(1, 2)[0][0])),
        "/metrics": partial(service.get, "/metrics"),
        "/monitoring": partial(service.get, "/monitoring"),
        "/reviews": partial(service.get, "/reviews"),
        "claim and release": claim,
        "search for the newest cases": search,
        "search by state that finds none": partial(search, state="reviewed"),
        "search by date that finds none": partial(search, until=long_ago),
    }


def _catch_up(service):
    """Every follower reads what was logged while no service ran, and the old part is archived.

    Only the monitor tells how far behind it is, so the rest are done when the service falls idle.
    """
    process = psutil.Process(service.process.pid)
    measure.wait_until(lambda: process.cpu_percent(0.3) < _IDLE_PERCENT)
    measure.wait_until(lambda: service.get("/monitoring").json()["lag_seconds"] < 1, pause=0.2)
    service.get("/audit/head")


async def _fill(state, url, model, count):
    """With real results, through the ledger, which shares a disk sync among the cases in flight."""
    gate = Gate(open_bundle(model.bundle))
    files = [encode(pixels) for pixels in (*model.cases(_AT_ONCE, 3)[0], strange_case())]
    prepared = [inputs.prepare(inputs.decode(file, None), gate.spec.input) for file in files]
    *usual, strange = (decided.result for decided in gate.decide(prepared))
    accepted = [result for result in usual if result.decision == "accept"]

    async def add(ledger, number):
        deferred = number % 10 == 0
        case = Case(
            id=ledger.case_id("admin", None),
            caller="admin",
            created_at=time.time(),
            digest=f"{number:064x}",
            result=strange if deferred else accepted[number % len(accepted)],
            audit=False,
            audit_rate=gate.spec.policy.audit_rate,
        )
        await ledger.add(case, {INPUT: files[-1]} if deferred else {})

    gc.freeze()  # or each collection would walk through all that the other groups imported
    async with open_ledger(state, url) as ledger:
        for start in range(0, count, _AT_ONCE):
            await asyncio.gather(*(add(ledger, start + n) for n in range(_AT_ONCE)))
