"""A peer as a running process."""

import json
import sys
from contextlib import suppress
from typing import NamedTuple

import psutil

from loadtests.peers.graphs import with_masks
from loadtests.servers import HttpServer
from triagate.runtime.device import core_count

_OPTIONS = {
    "mosec": ["--address", "127.0.0.1", "--log-level", "error", "--timeout", "60000"],
    "fastapi": [],
}


class Tuning(NamedTuple):
    batch: int = 1  # the most requests that a worker takes at once
    one_image: bool = True  # whether they still go through the model one at a time


class Peer(HttpServer):
    """`borrowed` is a bundle's path and a precision, whose graph then replaces the peer's own."""

    def __init__(self, kind, workload, folder, redis, tuning, borrowed=None):
        spec, self.example = workload.spec, workload.example
        graphs = [folder / f"{tuning.one_image}-{name}" for name in spec.model.files]
        for name, graph in zip(spec.model.files, graphs, strict=True):
            if not graph.exists():
                passes = spec.uncertainty.passes
                graph.write_bytes(with_masks(workload.model / name, passes, tuning.one_image))
        settings = {
            "graphs": graphs,
            "borrowed": borrowed,
            "side": spec.input.size[0],
            "channels": spec.input.channels,
            "review_every": workload.review_every,
            "redis_url": redis.url,
            "workers": core_count(),
            **tuning._asdict(),
        }
        environment = {
            "PEER_SETTINGS": json.dumps(settings, default=str),
            "OPENBLAS_NUM_THREADS": "1",
        }
        command = [sys.executable, "-m", f"loadtests.peers.on_{kind}", *_OPTIONS[kind]]
        super().__init__(command, folder, environment, key=None)

    def stop(self):
        """At once: mosec would wait for the requests that wrk left unanswered."""
        family = self.children()
        self.kill()
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def answers(self):
        return self.http.post("/predict", content=self.example).status_code == 200
