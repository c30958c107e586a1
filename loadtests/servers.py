"""Real server processes on free loopback ports, for the benchmarks and the tests."""

import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import redis

ADMIN_KEY = "loopback-only-admin-key"
ROOT = Path(__file__).parent.parent


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    """A process that is up inside a `with` block. Subclasses say how to ask whether it is."""

    def __init__(self, command, folder, environment=None):
        self.command = [str(part) for part in command]
        self.environment = {**os.environ, **(environment or {})}
        self.log = Path(folder, f"{type(self).__name__.lower()}-{self.port}.log")
        self.log.parent.mkdir(parents=True, exist_ok=True)

    def start(self):
        began = time.monotonic()
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command, env=self.environment, stdout=log, stderr=log, cwd=ROOT
            )
        while self.process.poll() is None and time.monotonic() - began < 120:
            with suppress(httpx.TransportError, redis.RedisError):
                if self.answers():
                    self.start_seconds = time.monotonic() - began
                    return self
            time.sleep(0.02)
        self.kill()
        raise RuntimeError(f"{self.command[0]} did not start:\n{self.log.read_text()}")

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(30)
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def children(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def memory_mb(self):
        family = [psutil.Process(self.process.pid), *self.children()]
        return sum(process.memory_info().rss for process in family) / 1e6

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()


class Redis(Server):
    def __init__(self, folder, *options):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url, protocol=2)
        place = ["--bind", "127.0.0.1", "--port", self.port, "--dir", folder, "--save", ""]
        durable = ["--appendonly", "yes", "--appendfsync", "always"]
        super().__init__(["redis-server", *place, *durable, *options], folder)

    def answers(self):
        return self.client.ping()


class HttpServer(Server):
    def __init__(self, command, folder, environment=None, key=ADMIN_KEY):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.http = httpx.Client(
            base_url=self.url, headers=self.headers, timeout=120, trust_env=False
        )
        super().__init__([*command, "--port", self.port], folder, environment)


class Triagate(HttpServer):
    def __init__(self, bundles, state, *options, key=ADMIN_KEY):
        command = [sys.executable, "-m", "triagate", "serve", *bundles, "--state", state, *options]
        super().__init__(command, Path(state).parent, {"TRIAGATE_ADMIN_KEY": key}, key)

    def answers(self):
        return self.http.get("/readyz").is_success
