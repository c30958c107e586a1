"""What a case costs in processor time, memory and storage, on your bundle and your files."""

import argparse
import asyncio
import gzip
import itertools
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import uvloop
from msgspec import json

from loadtests.hospital.figures import Figure, report
from loadtests.hospital.people import Told, insist
from loadtests.hospital.site import Sites
from tests.support import encode

_WARM_UP = 50


def main():
    parser = argparse.ArgumentParser("python -m loadtests.hospital.sizing", description=__doc__)
    parser.add_argument("bundle", type=Path, help="of a classifier")
    parser.add_argument("inputs", type=Path, help="a folder of files, or an .npz with val_images")
    parser.add_argument("--cases", type=int, default=5000)
    options = parser.parse_args()
    if options.inputs.is_dir():
        files = [file.read_bytes() for file in sorted(options.inputs.iterdir()) if file.is_file()]
    else:
        files = [encode(image) for image in np.load(options.inputs)["val_images"]]
    # Files are sent many times over, which is no sample: a drift alarm would raise the audit rate.
    steady = "--drift-audit-rate", 0
    with (
        tempfile.TemporaryDirectory() as folder,
        Sites(Path(folder)) as sites,
        sites.on_redis(options.bundle.resolve(), *steady, replicas=1) as site,
    ):
        return report({"Costs": uvloop.run(_measure(site, sites.s3, files, options.cases))})


async def _measure(site, s3, files, count):
    numbers, told, labels = itertools.count(), Told(), {}

    async def send():
        number = next(numbers)
        content = files[number % len(files)]
        reply = await insist(callers, lambda c: c.predict(content, f"case-{number}"), told)
        if reply.status != 200:
            raise RuntimeError(f"An input was refused: {reply.body}")
        labels[reply.json()["case_id"]] = reply.json()["prediction"]["label"]

    async def read():
        claim = (await reader.send("POST", "/reviews/claim")).json()
        await reader.send("GET", claim["input"])
        case_id = claim["case_id"]
        verdict = {"lease": claim["lease"], "label": labels[case_id]}
        if (reply := await reader.post(f"/reviews/{case_id}/verdict", **verdict)).status != 200:
            raise RuntimeError(f"A verdict was refused: {reply.body}")

    def waiting():
        return site.replicas[0].http.get("/reviews").json()["waiting"]

    with site.clients("scanner", "predict") as callers, site.clients("ada", "review") as (reader,):
        await _times(_WARM_UP, send)
        await _times(waiting(), read)
        start = _meters(site, s3)
        await _times(count, send)
        decided, queued = _meters(site, s3), waiting()
        await _times(queued, read)
        reviewed = _meters(site, s3)

    def per(name, before, after, cases):
        return (after[name] - before[name]) / max(cases, 1)

    each = partial(per, before=start, after=decided, cases=count)
    more = partial(per, before=decided, after=reviewed, cases=queued)
    figures = [
        Figure("Cases, and mean upload", f"{count:,} of {np.mean(list(map(len, files))):,.0f} B"),
        Figure("Share that goes to a reader", f"{queued / count:.1%}"),
        Figure("Memory of the replica", f"{site.memory_mb():,.0f} MB"),
        Figure("S3, a case for a reader", f"{per('S3', start, reviewed, queued):,.0f} B"),
    ]
    for name in (name for name in start if name != "S3"):
        form = "{:,.3f} ms" if "CPU" in name else "{:,.0f} B"
        both = f"{form.format(each(name))} + {form.format(more(name))}"
        figures.append(Figure(f"{name}, a case + its review", both))
    return figures


async def _times(count, step):
    turns = iter(range(count))

    async def take_turns():
        for _ in turns:
            await step()

    await asyncio.gather(*(take_turns() for _ in range(16)))


def _meters(site, s3):
    """Redis's disk is read after a rewrite, which is how it stays in the long run."""
    redis, replica = site.redis.client, site.replicas[0]
    time.sleep(2)  # for the monitor, which follows the log
    meters = {
        "Service CPU": _cpu_ms(psutil.Process(replica.process.pid), *replica.children()),
        "Redis CPU": _cpu_ms(psutil.Process(site.redis.process.pid)),
    }
    redis.config_set("auto-aof-rewrite-percentage", 0)
    while redis.info("persistence")["aof_rewrite_in_progress"]:
        time.sleep(0.1)
    redis.bgrewriteaof()
    while redis.info("persistence")["aof_rewrite_in_progress"]:
        time.sleep(0.1)
    memory, events = redis.info("memory"), redis.memory_usage("triagate:events", samples=0)
    pages = s3.client.get_paginator("list_objects_v2").paginate(Bucket=s3.bucket)
    blobs = [blob for page in pages for blob in page["Contents"] if "/events/" not in blob["Key"]]
    # Old events may have left for the archive already, so those in Redis stand for all.
    recent = redis.xrange("triagate:events")
    all_events = int(recent[-1][0].partition(b"-")[2]) / len(recent)
    archived = gzip.compress(json.encode([fields[b"event"].decode() for _, fields in recent]), 3)
    return meters | {
        "Redis memory": memory["used_memory"] - memory["mem_clients_normal"] - events,
        "Redis memory for events, until archived": events * all_events,
        "S3 for events, once archived": len(archived) * all_events,
        "Redis disk": redis.info("persistence")["aof_current_size"],
        "S3": sum(blob["Size"] for blob in blobs),
    }


def _cpu_ms(*processes):
    return 1000 * sum(sum(process.cpu_times()[:2]) for process in processes)


if __name__ == "__main__":
    main()
