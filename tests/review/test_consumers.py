"""Many readers at once. TRIAGATE_TEST_LONG=1 gives them five times as many cases."""

import asyncio
import json
import os
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack

from loadtests.servers import Triagate
from tests.review.readers import Reader
from tests.support import ROOT, encode, strange_case
from triagate.store import open_store

CASES = 5000 if os.environ.get("TRIAGATE_TEST_LONG") else 1000
CONSUMERS, STALLED = 32, 6


async def reviewed(state, redis_url):
    store = await open_store(state, redis_url)
    events = [json.loads(text) for _, text in await store.events(None, 10**6)]
    await store.close()
    return Counter(event["case_id"] for event in events if event["type"] == "case.reviewed")


def test_each_case_gets_one_verdict_though_consumers_are_killed(bundle, tmp_path, store_options):
    state, options = tmp_path / "state", [*store_options, "--lease-seconds", 3, "--workers", 1]
    with ExitStack() as stack, (tmp_path / "replies").open("a") as replies:
        replicas = [
            stack.enter_context(Triagate([bundle.path], state, *options))
            for _ in range(2 if store_options else 1)
        ]
        http, files = replicas[0].http, [("file", ("a", encode(strange_case())))] * 1000
        batches = [http.post("/predict/batch", files=files).json() for _ in range(CASES // 1000)]
        sent = [case["case_id"] for batch in batches for case in batch["results"]]

        def consumer(number, label, output):
            command = [sys.executable, "-S", ROOT / "loadtests/consumer.py"]
            command += [Reader(replicas[0], f"reader{number}").key, label]
            command += [str(replica.port) for replica in replicas]
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, text=True)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        stalled = [consumer(number, "stall", subprocess.PIPE) for number in range(STALLED)]
        working = [consumer(number, "left", replies) for number in range(STALLED, CONSUMERS)]
        abandoned = {process.stdout.readline().split()[1] for process in stalled}
        for process in stalled + working[:4]:
            process.kill()
        while http.get("/reviews").json()["waiting"]:
            assert any(process.poll() is None for process in working)
            time.sleep(0.2)
        assert {http.get(f"/cases/{case}").json()["state"] for case in abandoned} == {"reviewed"}

    assert asyncio.run(reviewed(state, (store_options or [None])[-1])) == dict.fromkeys(sent, 1)
    lines = (tmp_path / "replies").read_text().splitlines()
    assert max(Counter(line for line in lines if line.startswith("200 ")).values()) == 1
