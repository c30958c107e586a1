"""One workload's servers, and rounds in which they take turns."""

import json
import statistics
import tempfile
import time
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

import psutil

from loadtests.load import run_load
from loadtests.peers.server import Peer
from loadtests.servers import Redis, Triagate

CONNECTIONS = 32
_LONGEST_REST = 15  # seconds


class Answering(Triagate):
    """Up at its first real answer, as a peer is, and not when it says that it is ready."""

    example: bytes

    def answers(self):
        return self.http.post("/predict", content=self.example).status_code == 200


class Arena(ExitStack):
    def __init__(self, workload, bundles, options):
        super().__init__()
        self.workload, self.bundles, self.options = workload, bundles, options
        # Not in /tmp, which may be held in memory, where a disk sync costs nothing.
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(dir=workload.cache)))
        self._numbers = count()
        self._peers_redis = self._redis()

    def peer(self, kind, tuning, borrowed=None):
        return Peer(kind, self.workload, self.folder, self._peers_redis, tuning, borrowed)

    def triagate(self, bundle, sqlite=False):
        """With a store of its own, so that no server inherits another's cases."""
        options = ["--device", "cpu", *([] if sqlite else ["--redis-url", self._redis().url])]
        server = Answering([bundle], self.folder / f"state-{next(self._numbers)}", *options)
        server.example = self.workload.example
        return server

    def load(self, server, seconds, connections=CONNECTIONS):
        """Work that the server has put off is finished before the next one's turn."""
        before = _processor_seconds()
        result = run_load(server, self.workload.bodies, connections, seconds)
        self._peers_redis.client.flushall()
        result["rest_seconds"] = _rest()
        return result | {"processor_ms": 1e3 * (_processor_seconds() - before) / result["answered"]}

    def race(self, servers, connections=CONNECTIONS):
        """For each server by name, the medians of its rounds."""
        rounds = {name: [] for name in servers}
        for server in servers.values():
            self.load(self.enter_context(server), 1)
        for _ in range(self.options.rounds):
            for name, server in servers.items():
                rounds[name].append(self.load(server, self.options.seconds, connections))
        return {name: _summary(server, rounds[name]) for name, server in servers.items()}

    def tune(self, name, candidates, borrowed=None):
        """The fastest of mosec's `candidates`, kept with the bundles."""
        file = self.bundles.folder / f"tuning-{name}.json"
        if not file.exists():
            rates = []
            for tuning in candidates:
                with self.peer("mosec", tuning, borrowed) as server:
                    self.load(server, 1)
                    rates.append(self.load(server, min(2, self.options.seconds))["rate"])
                print(f"  {name}, {tuning}: {rates[-1]:,.0f} a second", flush=True)
            file.write_text(json.dumps(rates))
        return max(zip(json.loads(file.read_text()), candidates, strict=True))[1]

    def _redis(self):
        redis = Redis(self.folder / f"redis-{next(self._numbers)}")
        # Linux shares the cores between sessions first, and a real Redis has its own.
        redis.command.insert(0, "setsid")
        return self.enter_context(redis)


def _summary(server, rounds):
    rates = [each["rate"] for each in rounds]
    summary = {
        "rate": statistics.median(rates),
        "rates": rates,
        "median_ms": statistics.median(each["median_ms"] for each in rounds),
        "processor_ms": statistics.median(each["processor_ms"] for each in rounds),
        "reviewed": sum(r["reviewed"] for r in rounds) / sum(r["answered"] for r in rounds),
        "rest_seconds": max(each["rest_seconds"] for each in rounds),
        "memory_mb": server.memory_mb(),
    }
    if isinstance(server, Triagate):
        (report,) = server.http.get("/monitoring").json()["models"]
        watched = ("paused", "audit_rate", "usual_audit_rate", "drift_alarms")
        summary["monitor"] = {key: report[key] for key in watched}
    return summary


def _rest():
    """Wait until the servers together use under a fifth of a core. Returns how long that took."""
    began, used = time.monotonic(), _processor_seconds()
    while (waited := time.monotonic() - began) < _LONGEST_REST:
        time.sleep(0.15)
        before, used = used, _processor_seconds()
        if used - before < 0.03:
            break
    return waited


def _processor_seconds():
    total = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:2])
    return total
