"""A site under test: replicas, their store, and keys for them."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch
from uuid import uuid4

from loadtests.hospital.wire import Client
from loadtests.servers import S3, Redis, Triagate
from triagate.review.ledger import open_ledger


@dataclass
class Site:
    replicas: list[Triagate]
    state: Path
    redis: Redis | None
    blobs: str | None
    environment: dict[str, str]

    @contextmanager
    def clients(self, name, *roles):
        """A new key, and a client of each replica that holds it."""
        made = self.replicas[0].http.post("/keys", json={"name": name, "roles": roles})
        key = made.raise_for_status().json()["key"]
        clients = [Client(replica.port, key) for replica in self.replicas]
        try:
            yield clients
        finally:
            for client in clients:
                client.close()

    def memory_mb(self):
        return sum(replica.memory_mb() for replica in self.replicas)

    @asynccontextmanager
    async def ledger(self):
        """The stored cases, read past the service."""
        with patch.dict(os.environ, self.environment):
            async with open_ledger(self.state, self.redis and self.redis.url, self.blobs) as ledger:
                yield ledger


class Sites(ExitStack):
    """Opens empty sites. They share one S3 server, which is slow to start."""

    def __init__(self, folder):
        super().__init__()
        self._folder, self.s3 = folder, None

    @contextmanager
    def on_sqlite(self, bundle, *options):
        state = self._folder / uuid4().hex / "state"
        with Triagate([bundle], state, *options) as replica:
            yield Site([replica], state, None, None, {})

    @contextmanager
    def on_redis(self, bundle, *options, replicas=2):
        self.s3 = self.s3 or self.enter_context(S3(self._folder / "s3"))
        folder, environment = self._folder / uuid4().hex, self.s3.environment_for_clients
        blobs = f"{self.s3.url}/{folder.name}"
        with Redis(folder / "redis") as redis, ExitStack() as stack:
            options = ["--redis-url", redis.url, "--blobs", blobs, *options]
            servers = [
                Triagate([bundle], folder / f"state{n}", *options, environment=environment)
                for n in range(replicas)
            ]
            # Together, as an orchestrator starts them.
            with ThreadPoolExecutor() as threads:
                list(threads.map(stack.enter_context, servers))
            yield Site(servers, folder / "state0", redis, blobs, environment)
