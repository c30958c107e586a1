import asyncio
import shutil
import signal

import httpx
import psutil
import pytest
import uvicorn
from uvicorn.server import ServerState

from loadtests.servers import ADMIN_KEY, Triagate
from tests.auth.callers import connect
from tests.peers import eventually
from tests.programs import certificate
from tests.support import clear_case, encode
from triagate.api.connections import Connection
from triagate.api.tls import Tls
from triagate.client import Client
from triagate.errors import SetupError


def test_a_bad_certificate_is_named(tmp_path):
    one, other = certificate(tmp_path, "one"), certificate(tmp_path, "other")
    for files, cause in [
        ((one[0], None), "both"),
        ((one[0], tmp_path / "absent"), "Cannot read .*absent"),
        ((one[0], other[1]), "do not belong together"),
        ((one[1], one[0]), "not a PEM"),
        (certificate(tmp_path, "locked", "-passout", "pass:secret"), "encrypted"),
    ]:
        with pytest.raises(SetupError, match=cause):
            Tls(*files)


class SecureTriagate(Triagate):
    def answers(self):
        return httpx.get(
            self.url.replace("http", "https") + "/readyz", verify=False, trust_env=False
        ).is_success


def test_tls_with_a_private_authority_and_a_renewal(bundle, tmp_path):
    files, renewed = certificate(tmp_path, "first"), certificate(tmp_path, "second")
    options = "--workers", 1, "--tls-cert", files[0], "--tls-key", files[1]
    with SecureTriagate([bundle.path], tmp_path / "state", *options) as server:
        url, image = server.url.replace("http", "https"), encode(clear_case())
        with Client(url, ADMIN_KEY, ca=files[0]) as client:
            assert client.predict(image).decision == "accept"
        with pytest.raises(httpx.TransportError):
            server.http.get("/healthz")
        with Client(url, ADMIN_KEY, ca=renewed[0]) as client:
            with pytest.raises(SetupError, match="not trusted"):
                client.predict(image)
            for pair in zip(renewed, files, strict=True):
                shutil.copy(*pair)
            eventually(lambda: "renewed" in server.log.read_text())
            assert client.predict(image).decision == "accept"


def test_sigterm_finishes_what_it_can_and_turns_the_rest_away(bundle, tmp_path):
    image = encode(clear_case())
    head = (
        f"POST /predict HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {ADMIN_KEY}\r\n"
        f"Content-Length: {len(image)}\r\nExpect: 100-continue\r\n\r\n"
    )
    server = Triagate([bundle.path], tmp_path / "state", "--workers", 1, "--drain-seconds", 3)
    with server, connect(server) as prompt, connect(server) as late:
        for link in (prompt, late):
            link.sendall(head.encode())
            assert link.recv(100).startswith(b"HTTP/1.1 100")
        server.process.send_signal(signal.SIGTERM)
        eventually(lambda: "Draining" in server.log.read_text())
        prompt.sendall(image)
        assert (prompt.recv(12), late.recv(12)) == (b"HTTP/1.1 200", b"HTTP/1.1 503")
        assert server.process.wait(60) == 0


POST = b"POST /%s HTTP/1.1\r\nHost: x\r\nContent-Length: 9999999\r\n\r\n"


@pytest.mark.parametrize(
    ("first", "drip", "ended"),
    [
        (b"", b"", True),
        (b"GET / HTTP/1.1\r\nHost: x\r\nX: ", b"x", True),
        (b"GET /quick HTTP/1.1\r\nHost: x\r\n\r\nGET / HTTP/1.1\r\nHost: x\r\nX: ", b"x", True),
        (POST % b"read", b"x", True),
        (POST % b"quick", b"x" * 2**16, True),
        (b"GET /large HTTP/1.1\r\nHost: x\r\n\r\n", b"", True),
        (POST % b"read", b"x" * 2**16, False),
        (b"GET /think HTTP/1.1\r\nHost: x\r\n\r\n", b"", False),
    ],
    ids=["silent", "headers", "next headers", "body", "refused", "unread", "upload", "inference"],
)
def test_only_a_stalled_connection_is_ended(first, drip, ended):
    async def app(scope, receive, send):
        while scope["path"] in ("/read", "/think"):
            if (await receive())["type"] == "http.disconnect":
                return
        await send({"type": "http.response.start", "status": 200})
        await send(
            {"type": "http.response.body", "body": bytes(2**25 if "large" in scope["path"] else 1)}
        )

    async def run():
        config = uvicorn.Config(app, log_config=None, timeout_keep_alive=1000)
        connection = Connection(config, ServerState(), {})
        loop = asyncio.get_running_loop()
        async with await loop.create_server(lambda: connection, "127.0.0.1", 0) as listener:
            _, writer = await asyncio.open_connection(*listener.sockets[0].getsockname())
            writer.write(first)
            for second in range(0, 150, 5):  # on the connection's clock, and not the wall's
                writer.write(drip)
                await asyncio.sleep(0.003)
                connection.end_if_stalled(second)
                if closing := connection.transport.is_closing():
                    break
            writer.close()
            connection.transport.abort()
            return closing

    assert asyncio.run(run()) == ended


def test_the_service_raises_a_low_limit_on_open_files(bundle, tmp_path):
    server = Triagate([bundle.path], tmp_path / "state")
    server.command = ["sh", "-c", 'ulimit -Sn 256; exec "$@"', "sh", *server.command]
    with server:
        soft, hard = psutil.Process(server.process.pid).rlimit(psutil.RLIMIT_NOFILE)
    assert soft >= min(hard, 2**16) > 256
