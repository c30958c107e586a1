"""The `dropout` workload, beside its peer.

python -m loadtests.benchmark --data blood.npz

Needs wrk and redis-server on PATH. Exits with 1 if the speed target or the quality check is missed.
"""

import argparse
import statistics
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from PIL import Image

from loadtests.load import run_load
from loadtests.peers.server import Peer
from loadtests.servers import ROOT, Redis, Triagate
from triagate.library import build, predict
from triagate.runtime.device import core_count

MODEL = ROOT / "models" / "blood-cells"
TARGET = 2.0
MAX_ACCURACY_LOSS, MAX_ACCEPTANCE_LOSS = 0.3, 1.0  # in points


def quality(bundle, data):
    """Accuracy and acceptance rate on the test split, in percent."""
    names, labels = np.load(data)["class_names"], np.load(data)["test_labels"].ravel()
    results = list(predict(bundle, data, split="test"))
    right = names[labels] == [result["prediction"]["label"] for result in results]
    return 100 * right.mean(), 100 * np.mean([result["decision"] == "accept" for result in results])


def write_images(data, folder):
    folder.mkdir()
    for number, image in enumerate(np.load(data)["test_images"]):
        Image.fromarray(image).save(folder / str(number), "PNG")
    return folder


def peer(work, redis, images, batch):
    environment = {
        "PEER_MODEL": str(MODEL / "cnn.onnx"),
        "PEER_REDIS_URL": redis.url,
        "PEER_WORKERS": str(core_count()),
        "PEER_BATCH": str(batch),
        "OPENBLAS_NUM_THREADS": "1",
    }
    return Peer("dropout", work, environment, (images / "0").read_bytes())


def tune_peer(work, redis, images):
    """Its best batch size under load, and its latency without batching, which is its lowest."""
    rates = {}
    for batch in (1, 4, 8, 16, 32):
        with peer(work, redis, images, batch) as server:
            run_load(server, images, 32, 1)
            rates[batch] = run_load(server, images, 32, 3)["rate"]
            if batch == 1:
                latency = run_load(server, images, 1, 3)["median_ms"]
    print("Peer req/s by batch size:", {batch: round(rate) for batch, rate in rates.items()})
    return max(rates, key=rates.get), latency


def compare(work, data, rounds, seconds):
    images = write_images(data, work / "images")
    with Redis(work / "redis") as redis, ExitStack() as stack:
        batch, peer_latency = tune_peer(work, redis, images)
        servers = {
            "mosec peer": peer(work, redis, images, batch),
            "Triagate, Redis": Triagate([work / "tuned"], work / "a", "--redis-url", redis.url),
            "Triagate, SQLite": Triagate([work / "tuned"], work / "b"),
            "Triagate --exact": Triagate([work / "exact"], work / "c", "--redis-url", redis.url),
        }
        for server in servers.values():
            run_load(stack.enter_context(server), images, 32, 1)
        rates = {name: [] for name in servers}
        for _ in range(rounds):
            for name, server in servers.items():
                rates[name].append(run_load(server, images, 32, seconds)["rate"])

        medians = {name: statistics.median(values) for name, values in rates.items()}
        print(f"\n{'':18}  req/s  (range)        ratio  1 client  memory  start")
        for name, server in servers.items():
            alone = isinstance(server, Triagate) and run_load(server, images, 1, 3)["median_ms"]
            span = f"({min(rates[name]):.0f} to {max(rates[name]):.0f})"
            print(
                f"{name:18} {medians[name]:6.0f}  {span:14}"
                f"{medians[name] / medians['mosec peer']:5.2f}x {alone or peer_latency:6.2f} ms"
                f" {server.memory_mb():4.0f} MB {server.start_seconds:4.1f} s"
            )
        (monitored,) = servers["Triagate, Redis"].http.get("/monitoring").json()["models"]
        print(f"Triagate's audit rate at the end: {monitored['audit_rate']}")
    return medians["Triagate, Redis"] / medians["mosec peer"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="blood.npz")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=8)
    arguments = parser.parse_args()
    data = arguments.data.resolve()
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        for name in ("tuned", "exact"):
            build(MODEL / "model.toml", data, work / name, split="val", exact=name == "exact")
        tuned, exact = quality(work / "tuned", data), quality(work / "exact", data)
        ratio = compare(work, data, arguments.rounds, arguments.seconds)
    holds = exact[0] - tuned[0] <= MAX_ACCURACY_LOSS and exact[1] - tuned[1] <= MAX_ACCEPTANCE_LOSS
    print(
        f"\nQuality, tuned against --exact: accuracy {tuned[0]:.2f}% against {exact[0]:.2f}%, "
        f"acceptance {tuned[1]:.2f}% against {exact[1]:.2f}%: {'holds' if holds else 'FAILS'}\n"
        f"dropout: {ratio:.2f}x the peer; {TARGET}x is {'met' if ratio >= TARGET else 'MISSED'}"
    )
    sys.exit(0 if holds and ratio >= TARGET else 1)


if __name__ == "__main__":
    main()
