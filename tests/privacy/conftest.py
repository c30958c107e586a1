"""One service under strace, with all that it can be told to talk to, and a day's worth of use.

Set TRIAGATE_TEST_LONG=1 to keep its files in S3 as well.
"""

import os
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from loadtests.servers import S3, Redis, Triagate, free_port, redis_program
from tests.peers import Receiver, eventually, taking_pacs
from tests.privacy.visit import visit
from tests.programs import patched
from tests.support import need

SITE = """
[dicom]
port = {port}
callers = [{{ ae_title = "SCANNER", address = "127.0.0.1" }}]
pacs = {{ ae_title = "PACS", host = "127.0.0.1", port = {pacs} }}
routes = [{{ model = "bars" }}]
"""
CALLS = "execve,connect,sendto,sendmsg,sendmmsg"
# Under strace on a busy machine, the service may be too slow to hear Redis in the usual time.
UNHURRIED = """
import sys
if "serve" in sys.orig_argv:
    from triagate.store import redis_setup
    redis_setup.TIMEOUT = 60
"""


@pytest.fixture(scope="session")
def aftermath(bundle, tmp_path_factory):
    folder, dicom_port = tmp_path_factory.mktemp("privacy"), free_port()
    need(redis_program())
    with ExitStack() as stack:
        redis, hook = stack.enter_context(Redis(folder / "redis")), stack.enter_context(Receiver())
        pacs, reports = stack.enter_context(taking_pacs())
        (folder / "site.toml").write_text(hook.toml() + SITE.format(port=dicom_port, pacs=pacs))
        options = ["--workers", 1, "--redis-url", redis.url, "--site", folder / "site.toml"]
        ports, environment = {redis.port, hook.port, pacs}, {}
        if os.environ.get("TRIAGATE_TEST_LONG"):
            need("weed")
            s3 = stack.enter_context(S3(tmp_path_factory.mktemp("s3")))
            options, environment = [*options, "--blobs", s3.url], s3.environment_for_clients
            ports.add(s3.port)
        server = Triagate([bundle.path], folder / "state", *options, environment=environment)
        server.environment.pop("ORT_DISABLE_TELEMETRY", None)  # the package must see to that
        # With -D the service itself is the child, and so takes the signals.
        tracer = [need("strace"), "-Dfqq", "--seccomp-bpf", "-s0", f"--trace={CALLS}"]
        server.command = [*tracer, "-o", str(folder / "calls"), *server.command]
        with patched(server, UNHURRIED):
            seen = visit(server, dicom_port)
            eventually(lambda: reports and "case.reviewed" in str(hook.news()))
            workers = [child.pid for child in server.children()]
        events = [fields[b"event"] for _, fields in redis.client.xrange("triagate:events")]
        records = {
            key: redis.client.get(key) for key in redis.client.scan_iter(_type="string", count=1000)
        }
        return SimpleNamespace(
            **seen,
            log=server.log.read_bytes(),
            events=events,
            records=records,
            news=repr(hook.taken).encode(),
            files=[path.read_bytes() for path in (folder / "state").rglob("*") if path.is_file()],
            calls=(folder / "calls").read_text().splitlines(),
            workers=workers,
            ports=ports,
        )
