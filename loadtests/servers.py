"""Real server processes on free loopback ports, for the benchmarks and the tests."""

import json
import os
import socket
import ssl
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import redis

ADMIN_KEY = "loopback-only-admin-key"
REDIS_PROGRAMS = ["redis7-server", "redis-server", "valkey-server"]
ROOT = Path(__file__).parent.parent
_TRUSTED = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # nothing, which is quick to load


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def redis_program():
    return os.environ.get("REDIS_SERVER", "redis-server")


class Server:
    """A process that is up inside a `with` block. Subclasses say how to ask whether it is.

    After `kill()`, `start()` brings it back on the same port, with what it had stored.
    """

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
    def __init__(self, folder, *options, program=None):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url, protocol=2)
        place = ["--bind", "127.0.0.1", "--port", self.port, "--dir", folder, "--save", ""]
        durable = ["--appendonly", "yes", "--appendfsync", "always"]
        super().__init__([program or redis_program(), *place, *durable, *options], folder)

    def answers(self):
        return self.client.ping() and not self.client.info("persistence")["loading"]


class S3(Server):
    """SeaweedFS with one bucket. Clients take `url` as --blobs, and `environment_for_clients`."""

    def __init__(self, folder):
        import botocore.config
        import botocore.session

        ports = set()
        while len(ports) < 8:
            ports.add(free_port())
        parts = [f"{part}.port" for part in ("s3", "master", "volume", "filer")]
        places = dict(zip([*parts, *(f"{part}.grpc" for part in parts)], ports, strict=True))
        self.port, self.bucket = places["s3.port"], "triagate"
        self.url, self.endpoint = f"s3://{self.bucket}/test", f"http://127.0.0.1:{self.port}"
        key, secret = "loopback-only-key", "loopback-only-secret"
        self.environment_for_clients = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_REGION": "us-east-1",
        }
        self.client = botocore.session.Session().create_client(
            "s3",
            "us-east-1",
            endpoint_url=self.endpoint,
            aws_access_key_id=key,
            aws_secret_access_key=secret,
            config=botocore.config.Config(
                retries={"total_max_attempts": 1}, proxies={}, defaults_mode="legacy"
            ),
        )
        folder = Path(folder).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        credentials = [{"accessKey": key, "secretKey": secret}]
        user = {"name": "test", "credentials": credentials, "actions": ["Admin"]}
        (folder / "users.json").write_text(json.dumps({"identities": [user]}))
        options = places | {
            "dir": folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 64,
            "volume.minFreeSpace": "100MiB",
            "volume.preStopSeconds": 0,
            "s3.config": folder / "users.json",
            "s3.port.iceberg": 0,
        }
        flags = [f"-{name}={value}" for name, value in options.items()]
        self.ports = ports
        command = ["weed", f"-logdir={folder}", "server", "-s3", *flags]
        super().__init__(command, folder)

    def answers(self):
        from botocore.exceptions import BotoCoreError, ClientError

        with suppress(BotoCoreError, ClientError):
            with suppress(ClientError):  # it exists, after a restart
                self.client.create_bucket(Bucket=self.bucket)
            # After its first write it takes no other until it is 15 seconds old.
            for _ in range(2):
                self.client.put_object(Bucket=self.bucket, Key="ready", Body=b"yes")
            return True
        time.sleep(0.1)
        return False

    def stop(self):
        self.kill()  # its orderly way out takes many seconds
        for port in self.ports:
            for left in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                left.unlink(missing_ok=True)


class PerThread(httpx.BaseTransport):
    """In a pool that threads share, one may close a connection that another has just taken."""

    def __init__(self):
        self._pools = {}

    def handle_request(self, request):
        if (thread := threading.get_ident()) not in self._pools:
            self._pools[thread] = httpx.HTTPTransport(verify=_TRUSTED)
        return self._pools[thread].handle_request(request)

    def close(self):
        for pool in self._pools.values():
            pool.close()


class HttpServer(Server):
    def __init__(self, command, folder, environment=None, key=ADMIN_KEY):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.http = httpx.Client(
            base_url=self.url, headers=self.headers, timeout=120, transport=PerThread()
        )
        super().__init__([*command, "--port", self.port], folder, environment)


class Triagate(HttpServer):
    def __init__(self, bundles, state, *options, key=ADMIN_KEY, environment=None):
        command = [sys.executable, "-m", "triagate", "serve", *bundles, "--state", state, *options]
        environment = {"TRIAGATE_ADMIN_KEY": key, **(environment or {})}
        super().__init__(command, Path(state).parent, environment, key)

    def answers(self):
        return self.http.get("/readyz").is_success
