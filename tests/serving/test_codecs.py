"""Inputs that crash or hang a worker, and uploads past the limit."""

import socket
from concurrent.futures import ThreadPoolExecutor

import psutil

from loadtests.servers import Triagate
from tests.programs import patched
from tests.support import clear_case, encode
from triagate.serving.messages import Job, Loaded, Ready
from triagate.serving.process import time_limit

CLEAR = encode(clear_case())

FAULTY_CODEC = """
import ctypes, resource
from triagate.inputs import png
from triagate.serving import process

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
limit = process.time_limit
process.time_limit = lambda jobs, ready: (
    1 if any(job.content.endswith(b"hang") for job in jobs) else limit(jobs, ready)
)

def faulty(content, *args, decode=png._pixels, **options):
    if bytes(content).endswith(b"crash"):
        ctypes.string_at(0)
    while bytes(content).endswith(b"hang"):
        ctypes.PyDLL(None).sleep(600)  # in native code, and holding the interpreter's lock
    return decode(content, *args, **options)

png._pixels = faulty
"""


def test_a_crash_or_hang_in_a_codec_costs_that_one_request(bundle, tmp_path):
    server = patched(Triagate([bundle.path], tmp_path / "state", "--workers", 2), FAULTY_CODEC)
    contents = [CLEAR] * 40
    contents[10], contents[25] = CLEAR + b"crash", CLEAR + b"hang"
    with server, ThreadPoolExecutor(16) as threads:
        replies = list(threads.map(lambda x: server.http.post("/predict", content=x), contents))
        assert server.http.post("/predict", content=CLEAR).status_code == 200
    failed = {n: reply.json()["code"] for n, reply in enumerate(replies) if not reply.is_success}
    assert failed == {10: "decoder_failed", 25: "decoder_failed"}
    assert "status -11" in server.log.read_text()


def test_time_limits_grow_with_the_input():
    ready = Ready({"bars": Loaded("cpu", None, 0.1, "float32", None)})
    small, large = (time_limit([Job("bars", bytes(size), False)], ready) for size in (1, 2**29))
    assert large > small + 300


def test_an_upload_past_the_limit_is_refused_unread(server):
    for path in ("/predict", "/predict/batch", "/v2/models/bars/infer", "/dicomweb/studies"):
        with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
            connection.sendall(
                f"POST {path} HTTP/1.1\r\nHost: x\r\nContent-Length: {2**33}\r\n"
                "Content-Type: multipart/related; boundary=b\r\n"
                f"Authorization: {server.headers['Authorization']}\r\n\r\n".encode()
            )
            assert connection.recv(12) == b"HTTP/1.1 413", path


def test_an_endless_upload_is_refused_in_little_memory(server):
    process = psutil.Process(server.process.pid)
    sizes = [process.memory_info().rss]

    def chunks():
        for _ in range(300):
            sizes.append(process.memory_info().rss)
            yield bytes(2**20)

    assert server.http.post("/predict", content=chunks()).status_code == 413
    assert max(sizes) - sizes[0] < 30 * 2**20
