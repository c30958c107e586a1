"""The time to claim a case, against the length of the queue, on both stores.

python -m loadtests.claims
"""

import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from PIL import Image

from loadtests.servers import ROOT, Redis, Triagate

LENGTHS = (1000, 100_000)
CLAIMS = 500
MAX_RATIO = 2.0


def fill(server, image, count):
    files = [("file", ("blank.png", image))] * 1000
    for _ in range(count // 1000):
        server.http.post("/predict/batch", files=files).raise_for_status()
    assert server.http.get("/reviews").json()["waiting"] == count


def timed_claim(server):
    began = time.perf_counter()
    claim = server.http.post("/reviews/claim").json()
    took = time.perf_counter() - began
    server.http.post(f"/reviews/{claim['case_id']}/release", json={"lease": claim["lease"]})
    return took


def median_claim_ms(work, store):
    """For each length of queue, measured in turns."""
    Image.fromarray(np.zeros((28, 28), np.uint8)).save(work / "blank.png")  # always deferred
    with ExitStack() as stack:
        servers = []
        for length in LENGTHS:
            folder, options = work / store / str(length), []
            if store == "Redis":
                options = ["--redis-url", stack.enter_context(Redis(folder)).url]
            server = Triagate([ROOT / "models/chest-xray/bundle"], folder / "state", *options)
            servers.append(stack.enter_context(server))
            fill(server, (work / "blank.png").read_bytes(), length)
        times = [[timed_claim(server) for server in servers] for _ in range(CLAIMS)]
    return [1000 * statistics.median(column) for column in zip(*times, strict=True)]


def main():
    ratios = []
    for store in ("Redis", "SQLite"):
        with tempfile.TemporaryDirectory() as work:
            short, long = median_claim_ms(Path(work), store)
        ratios.append(long / short)
        print(f"{store}: {short:.2f} ms with 1,000 waiting, {long:.2f} ms with 100,000")
    sys.exit(max(ratios) > MAX_RATIO)


if __name__ == "__main__":
    main()
