"""Nothing acknowledged is lost while workers, replicas and Redis are killed."""

import asyncio
import itertools
from collections import Counter
from contextlib import suppress
from functools import partial

import psutil

from loadtests.hospital.figures import Figure, at_least, none
from loadtests.hospital.people import Told, call, repeating, review, until
from loadtests.hospital.reckoning import fault_figures, reckon
from loadtests.hospital.workload import inputs

_CALLERS = 48


async def on_redis(bench):
    with bench.sites.on_redis(bench.models.light.path, "--workers", 1) as site:
        return await _survive(site, ["worker", "replica", "Redis"], bench.short)


async def on_sqlite(bench):
    with bench.sites.on_sqlite(bench.models.light.path, "--workers", 2) as site:
        return await _survive(site, ["worker", "replica"], bench.short)


async def _survive(site, victims, short):
    requests, rounds = (600, 1) if short else (50_000, 6)
    told, kills, schedule = Told(), Counter(), victims * rounds
    step = requests // (len(schedule) + 1)

    async def progress():
        """Kills follow the count of answers and not the clock, so each lands amid live load."""
        goal = len(told.answers) + step
        await until(lambda: len(told.answers) >= goal, "the service to answer again")

    with site.clients("scanner", "predict") as callers, site.clients("ada", "review") as readers:
        caller = partial(call, callers, inputs(0.2), itertools.count(), told)
        async with repeating(*[caller] * _CALLERS, partial(review, readers, "ada", told)):
            for victim in schedule:
                await progress()
                replica = site.replicas[kills[victim] % len(site.replicas)]
                if victim == "worker":
                    await until(replica.children, "a worker")
                    replica.children()[0].kill()
                else:
                    server = site.redis if victim == "Redis" else replica
                    _kill(server)
                    await asyncio.to_thread(server.start)
                kills[victim] += 1
            await progress()
            await until(lambda: len(told.answers) >= requests and told.verdicts, "the last cases")

    # What is checked is then only what had reached the disk.
    for replica in site.replicas:
        _kill(replica)
    if site.redis:
        _kill(site.redis)
        site.redis.start()
    async with site.ledger() as ledger:
        found = await reckon(ledger, told)
    return [
        at_least("Acknowledged cases", len(told.answers), requests),
        Figure("Killed under load", ", ".join(f"{name} x{n}" for name, n in kills.items())),
        at_least("Retries", told.retries, 1),
        none(f"Requests that failed for good {dict(told.failures) or ''}", told.failures.total()),
        at_least("Acknowledged verdicts", len(told.verdicts), 1),
        Figure("Images compared with what was sent", f"{found['images']:,}"),
        at_least(f"  of them from {'S3' if site.blobs else 'files'}", found["blobs"], step // 20),
        *fault_figures(found),
    ]


def _kill(server):
    """With its children, as when a machine is lost."""
    children = server.children()
    server.kill()
    for child in children:
        with suppress(psutil.NoSuchProcess):
            child.kill()
