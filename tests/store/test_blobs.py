"""Blob stores, which case store they belong to, and the sweep of orphans.

All that needs S3 is in this file, so that it starts once: that takes 15 seconds.
"""

import asyncio
import io
import os
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs

import httpx
import numpy as np
import pytest
from PIL import Image

from loadtests.servers import Triagate
from tests.peers import eventually
from tests.programs import invoke
from tests.review.made import FILES, new_case
from tests.review.readers import Reader
from tests.store.faults import stopped
from tests.store.waiting import until
from tests.support import clear_case, dicom, encode, strange_case
from triagate.errors import NotFound, SetupError, Unavailable
from triagate.review.ledger import open_ledger
from triagate.store import Agenda, open_store
from triagate.store.freeze import frozen
from triagate.store.sweep import GRACE_SECONDS, sweep

pytestmark = pytest.mark.anyio


@pytest.fixture(params=["folder", "s3"])
async def ledger(request, tmp_path):
    place = request.getfixturevalue("bucket") if request.param == "s3" else None
    async with open_ledger(tmp_path / "state", None, place) as opened:
        yield opened


async def listed(blobs, *folders):
    return {name for folder in folders async for page in blobs.names(folder) for name in page}


async def test_put_get_replace_list_and_delete(ledger):
    blobs, content = ledger.blobs, os.urandom(2**20)
    name = await blobs.put(content, "case:a")
    for version in b"first", b"":
        await blobs.put_named("bundles/v1", version)
    assert (await blobs.get(name), await blobs.get("bundles/v1")) == (content, b"")
    assert await listed(blobs, "") == {name, "bundles/v1", ledger.identity.mark}
    assert await blobs.delete(name, name)
    for absent in name, "bundles/../../triagate.sqlite", "/bundles/v1":
        with pytest.raises(NotFound):
            await blobs.get(absent)
    assert ledger.store.healthy


async def test_the_sweep_takes_only_old_blobs_that_their_owner_does_not_name(ledger):
    store, blobs, work = ledger.store, ledger.blobs, Agenda(ledger.store, "work", str)
    case = await ledger.add(new_case(), FILES)
    pending = await blobs.put(b"tagged", work.key("a"))
    await store.commit(work.plan("a", 0, pending, None))
    await blobs.put_named("bundles/v1", b"zip")
    owners = f"case:{case.id}", "case:never-stored", work.key("a"), work.key("struck")
    orphans = {await blobs.put(b"tagged", owner) for owner in owners}
    kept = {case.files["input"], pending, "bundles/v1"}

    async def left_after(seconds):
        await sweep(store, ledger.identity.created_at, time.time() + seconds)
        return await listed(blobs, "cases", "held", "bundles")

    assert await left_after(GRACE_SECONDS - 300) == kept | orphans
    async with frozen(store):
        assert await left_after(3 * GRACE_SECONDS) == kept | orphans
    assert await left_after(3 * GRACE_SECONDS) == kept


async def test_replicas_must_share_their_blobs(redis, tmp_path):
    async def start(blobs, url=redis.url):
        async with open_ledger(tmp_path / "state", url, str(tmp_path / blobs)) as ledger:
            return ledger.identity

    at_once = await asyncio.gather(*map(start, "aaabbb"), return_exceptions=True)
    started = [not isinstance(each, SetupError) for each in at_once]
    assert started in ([True] * 3 + [False] * 3, [False] * 3 + [True] * 3)
    with pytest.raises(SetupError, match="the same --blobs"):
        await start("c")
    with pytest.raises(SetupError, match="another case store"):
        await start("a" if started[0] else "b", url=None)


async def test_state_is_private_whatever_the_umask(tmp_path):
    before = os.umask(0)
    try:
        async with open_ledger(tmp_path / "new/state", None) as ledger:
            await ledger.add(new_case(), FILES)
            await ledger.blobs.put_named("bundles/v1", b"zip")
            modes = {path.name: path.stat().st_mode & 0o077 for path in tmp_path.rglob("*")}
    finally:
        os.umask(before)
    assert {"triagate.sqlite-wal", "triagate.sqlite-shm", "v1"} < modes.keys()
    assert not any(modes.values())


@pytest.fixture
def reached(s3, monkeypatch):
    """The ports that are asked for. No AWS_* variable is set, and only loopback resolves."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    asked, resolve = set(), socket.getaddrinfo

    def loopback_only(host, port, *more, **options):
        asked.add((host, port))
        assert host == "127.0.0.1"
        return resolve(host, port, *more, **options)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    return asked


async def test_s3_needs_a_place_and_credentials_from_the_user(s3, reached, tmp_path, monkeypatch):
    async def refusal(url=s3.url):
        with pytest.raises(SetupError) as refused:
            await open_store(tmp_path, None, url)
        return str(refused.value)

    assert "s3://BUCKET/PREFIX" in await refusal("gs://bucket")
    assert "AWS_ENDPOINT_URL" in await refusal()
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3.endpoint)
    assert "No other source" in await refusal()
    assert not reached
    for name, value in s3.environment_for_clients.items():
        monkeypatch.setenv(name, value)
    assert "NoSuchBucket" in await refusal("s3://absent")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
    told = await refusal()
    assert "SignatureDoesNotMatch" in told
    assert "wrong-secret" not in told
    assert reached == {("127.0.0.1", s3.port)}


async def test_a_web_identity_is_exchanged_where_the_user_says(s3, reached, tmp_path, monkeypatch):
    keys, tokens = s3.environment_for_clients, []

    class Exchange(BaseHTTPRequestHandler):
        def do_POST(self):
            form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
            tokens.extend(form["WebIdentityToken"])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(
                "<Response><AssumeRoleWithWebIdentityResult><Credentials>"
                f"<AccessKeyId>{keys['AWS_ACCESS_KEY_ID']}</AccessKeyId>"
                f"<SecretAccessKey>{keys['AWS_SECRET_ACCESS_KEY']}</SecretAccessKey>"
                "<SessionToken></SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration>"
                "</Credentials></AssumeRoleWithWebIdentityResult></Response>".encode()
            )

    (tmp_path / "token").write_text("from-the-cluster")
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(tmp_path / "token"))
    monkeypatch.setenv("AWS_ROLE_ARN", "arn:aws:iam::000000000000:role/triagate")
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", s3.endpoint)
    with pytest.raises(SetupError, match="AWS_ENDPOINT_URL_STS"):
        await open_store(tmp_path, None, s3.url)
    with HTTPServer(("127.0.0.1", 0), Exchange) as sts:
        threading.Thread(target=sts.handle_request, daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL_STS", f"http://127.0.0.1:{sts.server_port}")
        async with open_ledger(tmp_path, None, f"{s3.url}/web-identity") as ledger:
            assert await ledger.add(new_case(), FILES)
    assert tokens == ["from-the-cluster"]
    assert reached == {("127.0.0.1", s3.port), ("127.0.0.1", sts.server_port)}


async def test_a_hung_s3(s3, bucket, tmp_path, monkeypatch):
    async with open_ledger(tmp_path, None, bucket) as ledger:
        with stopped(s3), monkeypatch.context() as patch:
            patch.setattr("triagate.store.blobs._HUNG_SECONDS", 0.2)
            with pytest.raises(Unavailable):
                await ledger.add(new_case(), FILES)
            assert not ledger.store.healthy
            assert await ledger.add(new_case("accept"), {})
        await until(lambda: ledger.store.healthy)
        assert await ledger.add(new_case(), FILES)


def test_a_running_service_moves_from_sqlite_to_redis_and_s3(bundle, redis, s3, bucket, tmp_path):
    pixels = np.kron(strange_case(), np.ones((12, 12), np.uint8))
    tagged, again = dicom(pixels, PatientName="PLANTED^NAME"), {"Idempotency-Key": "accession"}

    def monitored(server, cases):
        def current():
            (model,) = server.http.get("/monitoring").json()["models"]
            return model["cases"] == cases and model

        return eventually(current)

    with Triagate([bundle.path], tmp_path / "old", "--workers", 1) as old:
        post = old.http.post
        accepted = post("/predict", content=encode(clear_case()), headers=again).json()
        routine, urgent = (
            post("/predict", content=tagged, params={"urgency": urgency}).json()["case_id"]
            for urgency in ("routine", "urgent")
        )
        reader = Reader(old, "ann")
        post("/models/bars/pause").raise_for_status()
        before, image = monitored(old, 3), old.http.get(f"/cases/{urgent}/input").content
        head = invoke("audit", "head", "--state", tmp_path / "old").stdout.strip()
        assert invoke("backup", tmp_path / "copy", "--state", tmp_path / "old").exit_code == 0
    kept = [path for path in (tmp_path / "old").rglob("*") if path.is_file()]
    assert not any(b"PLANTED" in path.read_bytes() for path in kept)

    places = "--redis-url", redis.url, "--blobs", bucket
    assert invoke("restore", tmp_path / "copy", "--state", tmp_path / "new", *places).exit_code == 0
    with Triagate([bundle.path], tmp_path / "new", "--workers", 1, *places) as new:
        assert (
            new.http.post("/predict", content=encode(clear_case()), headers=again).json()
            == accepted
        )
        after = monitored(new, 3)
        assert after["paused"]
        assert (after["drift"], after["labels"]) == (before["drift"], before["labels"])
        reader.http = httpx.Client(base_url=new.url, headers=reader.http.headers, trust_env=False)
        assert [reader.claim()["case_id"] for _ in range(2)] == [urgent, routine]
        assert new.http.get(f"/cases/{urgent}/input").content == image
        assert np.array_equal(Image.open(io.BytesIO(image)), pixels * np.uint16(257))
    verified = invoke("audit", "verify", "--head", head, "--state", tmp_path / "new", *places)
    assert (verified.exit_code, "Intact" in verified.stdout) == (0, True)
