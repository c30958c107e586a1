import asyncio
import itertools
import subprocess
import sys

import pytest
from msgspec import json
from msgspec.structs import replace

from loadtests.hospital import reckoning
from loadtests.hospital.figures import Figure, none, report
from loadtests.hospital.people import Told, call
from loadtests.hospital.site import Sites
from loadtests.hospital.workload import inputs
from loadtests.servers import ROOT, redis_program
from tests.support import need
from triagate import cases
from triagate.store import Change, Write


def test_the_short_run_misses_nothing():
    for program in ("weed", redis_program()):
        need(program)
    # "access" and "stores" run parts of this suite.
    command = [sys.executable, "-m", "loadtests.hospital", "--short", "--skip", "access", "stores"]
    run = subprocess.run([*command, "overload-light"], cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert all(f"{line}. " in run.stdout for line in "124")


def test_one_miss_fails_the_run(capsys):
    assert report({"Line": [none("Lost", 0), Figure("Rate", "9")]}) == 0
    assert report({"Line": [none("Lost", 0), none("Doubled", 1)]}) == 1
    assert capsys.readouterr().out.count("MISSED") == 1


@pytest.fixture
def site(bundle, tmp_path):
    with Sites(tmp_path) as sites, sites.on_sqlite(bundle.path, "--workers", 1) as opened:
        yield opened


def test_the_reckoning_finds_each_kind_of_damage(site):
    asyncio.run(_damage(site))


async def _damage(site):
    told, numbers = Told(), itertools.count()
    with site.clients("scanner", "predict") as clients:
        for _ in range(60):
            await call(clients, inputs(0.5, 60), numbers, told)
    site.replicas[0].stop()

    async with site.ledger() as ledger:
        store, before = ledger.store, await reckoning.reckon(ledger, told)
        assert not any(before[fault] for fault in reckoning.FAULTS)
        kept = [await ledger.get(json.decode(body)["case_id"]) for _, body in told.answers.values()]
        accepted = [case for case in kept if not case.needs_reader]
        queued = [case for case in kept if case.files.get(cases.INPUT)]

        async def finds(*faults):
            nonlocal before
            found = await reckoning.reckon(ledger, told)
            assert {f for f in reckoning.FAULTS if found[f] > before[f]} == set(faults)
            before = found

        async def rewrite(case, new):
            version = (await store.get(f"case:{case.id}")).version
            value = new and cases.encode(new).decode()
            assert await store.commit(Change([Write(f"case:{case.id}", version, value)]))

        await rewrite(accepted[0], None)
        await finds(reckoning.LOST)
        await rewrite(accepted[1], replace(accepted[1], result=queued[0].result, settled=True))
        await finds(reckoning.CHANGED)
        await ledger.add(replace(accepted[2], id="0" * 32), {})
        await finds(reckoning.DUPLICATED)
        await store.commit(Change([], drop=cases.entries(queued[0])))
        await finds(reckoning.UNQUEUED)
        await store.commit(Change([], put=[cases.Entry(cases.QUEUE, accepted[3].id, 0)]))
        await finds(reckoning.STRAY)
        await rewrite(queued[1], replace(queued[1], files=queued[2].files))
        await finds(reckoning.IMAGELESS)
        await ledger.blobs.delete(queued[3].files[cases.INPUT])
        await finds(reckoning.IMAGELESS)
        told.verdicts.append((queued[4].id, "ada", "left"))
        await finds(reckoning.VERDICTS)
        sent, body = told.answers["case-0"]
        told.answers["unheard"] = sent, json.encode(json.decode(body) | {"case_id": "1" * 32})
        await finds(reckoning.LOST, reckoning.UNLOGGED)
