"""Corrupt files, overload and a soak."""

import asyncio
import itertools
import time
from collections import Counter
from contextlib import ExitStack
from functools import partial
from statistics import median

from loadtests.hospital.figures import Figure, at_least, at_most, none
from loadtests.hospital.people import Told, arrivals, repeating, review, until
from loadtests.hospital.workload import corrupt_files, inputs

FLAT = 0.05  # the most that memory may grow from early in a run to its end
_SOAK_RATE = 300


async def corrupt(bench):
    requests, good, bad = 500 if bench.short else 20_000, inputs(0.2, 199), corrupt_files()
    numbers, replies, decisions = itertools.count(), Counter(), {}

    async def send(client):
        number = next(numbers)
        if number % 50 == 49:
            reply = await client.predict(bad[number // 50 % len(bad)])
            replies["refused" if reply.status in (400, 415, 422) else "not refused"] += 1
        elif (reply := await client.predict(good[number % len(good)].content)).status == 200:
            replies["good"] += 1
            label = reply.json()["prediction"]["label"]
            replies["mixed up"] += decisions.setdefault(number % len(good), label) != label
        else:
            replies["failed"] += 1

    with (
        bench.sites.on_redis(bench.models.light.path, replicas=1) as site,
        site.clients("scanner", "predict") as (client,),
    ):
        async with repeating(*[partial(send, client)] * 64):
            for goal in range(0, requests + 1, 100):
                await until(lambda goal=goal: replies.total() >= goal, "replies")
    return [
        Figure("Good requests answered", f"{replies['good']:,}"),
        none("Good requests that failed", replies["failed"]),
        none("Good requests given another label than the same file before", replies["mixed up"]),
        at_least("Corrupt files refused", replies["refused"], requests // 50 - 2),
        none("Corrupt files given any other reply", replies["not refused"]),
    ]


async def overload_heavy(bench):
    # A short run shares its machine, and ends before the queue is steady.
    return await _overload(bench, bench.models.heavy.path, judged=not bench.short)


async def overload_light(bench):
    """Only reported: to send and to refuse a request here costs about as much as to answer it."""
    return await _overload(bench, bench.models.light.path, judged=False)


async def _overload(bench, bundle, judged):
    probe, seconds = (0.3, 1.5) if bench.short else (4, 60)
    options = ["--max-wait-seconds", 0.3] if bench.short else []
    files, replies, refusals = itertools.cycle(inputs(0.0)), Counter(), []

    async def send():
        began = time.monotonic()
        reply = await client.predict(next(files).content)
        replies[reply.status] += 1
        if reply.status == 429:
            refusals.append(time.monotonic() - began)

    async def good_rate(wait, span):
        await asyncio.sleep(wait)
        before, began = replies[200], time.monotonic()
        await asyncio.sleep(span)
        return (replies[200] - before) / (time.monotonic() - began)

    with (
        bench.sites.on_redis(bundle, *options, replicas=1) as site,
        site.clients("scanner", "predict") as (client,),
    ):
        peak = 1.0
        for connections in (16,) if bench.short else (8, 32, 128):
            async with repeating(*[send] * connections):
                peak = max(peak, await good_rate(probe / 4, probe))
        # The first third fills the queue. What it still holds at the end is not counted.
        offered, good, memory = await asyncio.gather(
            arrivals(5.05 * peak, seconds, send),
            good_rate(seconds / 3, seconds * 2 / 3),
            _watch_memory(site, seconds),
        )
    others = {status: n for status, n in replies.items() if status not in (0, 200, 429)}
    rates = [
        Figure("Peak, cases a second", f"{peak:,.0f}"),
        at_least("Offered load, times the peak", offered / peak, 5, ".2f"),
        at_least("Good throughput, of the peak", good / peak, 0.8, ".0%"),
        Figure("Median time to a 429", f"{1000 * median(refusals):.1f} ms" if refusals else "none"),
        *memory,
    ]
    # The light run opens more connections at once than the kernel's listen queue holds.
    failed = none("Connections that failed", replies[0])
    return [
        failed.unjudged() if bundle == bench.models.light.path else failed,
        none(f"Replies other than 200 and 429 {others or ''}", sum(others.values())),
        *(each if judged else each.unjudged() for each in rates),
    ]


async def soak(bench):
    seconds, rate = (1.5, 100) if bench.short else (1200, _SOAK_RATE)
    files, told, replies = itertools.cycle(inputs(0.05)), Told(), Counter()

    async def send():
        number = replies["sent"] = replies["sent"] + 1
        reply = await callers[number % 2].predict(next(files).content, f"case-{number}")
        replies[reply.status] += 1

    with bench.sites.on_redis(bench.models.light.path, "--workers", 1) as site, ExitStack() as keys:
        callers = keys.enter_context(site.clients("scanner", "predict"))
        readers = [
            partial(review, keys.enter_context(site.clients(name, "review")), name, told)
            for name in ("ada", "ben", "cleo", "dev")
        ]
        (monitor, _) = keys.enter_context(site.clients("prometheus", "monitor"))

        async def scrape():
            if (status := (await monitor.send("GET", "/metrics")).status) != 200:
                told.failures[status] += 1
            await asyncio.sleep(seconds / 80)

        async with repeating(*readers, scrape):
            _, memory = await asyncio.gather(
                arrivals(rate, seconds, send), _watch_memory(site, seconds)
            )
            await until(lambda: told.verdicts, "a verdict")
        redis_mb = site.redis.client.info("memory")["used_memory"] / 1e6
    return [
        Figure("Cases", f"{replies[200]:,} in {seconds:,} s"),
        Figure("Verdicts", f"{len(told.verdicts):,}"),
        none("Requests that failed", replies["sent"] - replies[200] + told.failures.total()),
        *(each.unjudged() if bench.short else each for each in memory),
        Figure("Redis, which holds the cases", f"{redis_mb:,.0f} MB"),
    ]


async def _watch_memory(site, seconds):
    """Of the replicas and their workers: the second quarter of the run against its last tenth."""
    samples, began = [], time.monotonic()
    for number in range(1, 41):
        await asyncio.sleep(began + seconds * number / 40 - time.monotonic())
        samples.append(site.memory_mb())
    early, late = median(samples[10:20]), median(samples[-4:])
    return [
        Figure("Memory: early, late, most", f"{early:.0f}, {late:.0f}, {max(samples):.0f} MB"),
        at_most("Growth of memory", late / early - 1, FLAT, ".1%"),
    ]
