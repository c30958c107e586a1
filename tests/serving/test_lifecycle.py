"""Loading, shadowing, promoting and rolling back, on real replicas."""

import io
import json
import shutil
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from loadtests.servers import Redis, Triagate, redis_program
from tests.peers import eventually
from tests.programs import patched
from tests.support import clear_case, encode, need
from triagate.bundle.folder import _digest, _version

CLEAR = encode(clear_case())

# Stands for a replica that lacks what one version needs.
PICKY = """
import os, sys
if "triagate.serving.worker" in sys.orig_argv:
    from triagate.errors import SetupError
    from triagate.pipeline import Gate

    def load(self, bundle, *args, load=Gate.__init__, **options):
        if os.path.exists(os.path.join(os.path.dirname(__file__), bundle.version)):
            raise SetupError("It lacks a library.")
        load(self, bundle, *args, **options)

    Gate.__init__ = load
"""


@pytest.fixture(scope="module")
def renamed(variant):
    """It calls the same bar by another word, so its answers are told apart."""
    return variant(('["left",', '["port",'))


@pytest.fixture(scope="module")
def replicas(bundle, tmp_path_factory):
    """They share Redis and blobs. The second has no bundle of its own."""
    need(redis_program())
    folder = tmp_path_factory.mktemp("replicas")
    with Redis(folder / "redis") as redis:
        options = "--redis-url", redis.url, "--blobs", folder / "blobs", "--workers", 1
        first = Triagate([bundle.path], folder / "first", *options, "--max-upload-mib", 1)
        second = patched(Triagate([], folder / "second", *options), PICKY)
        second.cannot_load = lambda each: folder / each.version
        with first, second:
            yield first, second


def zipped(folder, **more):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for file in folder.iterdir():
            archive.writestr(f"bundle/{file.name}", more.pop(file.name, file.read_bytes()))
        for name, content in more.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def load(server, bundle):
    reply = server.http.post("/models", content=zipped(bundle.path))
    assert reply.json() == {"name": bundle.name, "version": bundle.version}


def promote(server, bundle):
    return server.http.post(f"/models/{bundle.name}/promote", json={"version": bundle.version})


def answering(server, **options):
    return server.http.post("/predict", content=CLEAR, **options).json()["model"]["version"]


@contextmanager
def traffic(*servers):
    stop, replies = threading.Event(), []

    def send(server):
        while not stop.wait(0.02):
            replies.append(server.http.post("/predict", content=CLEAR))

    with ThreadPoolExecutor(8) as threads:
        senders = [threads.submit(send, server) for server in servers * 3]
        try:
            yield replies
        finally:
            stop.set()
    for sender in senders:
        sender.result()
    assert {reply.status_code for reply in replies} == {200}


def test_shadow_promotion_and_rollback_under_load_drop_no_request(replicas, bundle, renamed):
    first, second = replicas
    retry = {"headers": {"Idempotency-Key": "before"}}
    assert answering(first, **retry) == bundle.version
    with traffic(first, second) as replies:
        load(first, renamed)
        assert first.http.post("/models/bars/shadow", json={"version": renamed.version}).is_success
        eventually(lambda: second.http.get("/models/bars/shadow").json()["compared"] > 5)
        report = first.http.get("/models/bars/shadow").json()
        assert report["changes"] == [
            {"served": ["left"], "candidate": ["port"], "cases": report["compared"]}
        ]
        assert report["decisions"][0]["different_answer"] == report["compared"]
        assert first.http.get(f"/cases/{report['examples'][0]}").is_success
        assert {reply.json()["prediction"]["label"] for reply in list(replies)} == {"left"}

        assert promote(first, renamed).status_code == 200
        assert [answering(each) for each in replicas] == [renamed.version] * 2
        assert answering(second, **retry) == bundle.version
        assert first.http.get("/models/bars/shadow").status_code == 404
        assert f'version="{renamed.version}"' in (metrics := second.http.get("/metrics").text)
        assert bundle.version not in metrics
        later = second.http.post("/predict", content=CLEAR, headers={"Prefer": "respond-async"})
        case = lambda: first.http.get(later.headers["Location"]).json()  # noqa: E731
        assert eventually(lambda: case()["model"].get("version")) == renamed.version

        assert second.http.post("/models/bars/pause").is_success
        eventually(lambda: first.http.post("/predict", content=CLEAR).json()["reasons"])
        assert second.http.post("/models/bars/rollback").status_code == 200
        for each in replicas:  # the pause stays with the version that had it
            answer = each.http.post("/predict", content=CLEAR).json()
            assert (answer["model"]["version"], answer["decision"]) == (bundle.version, "accept")
    versions = {reply.json()["model"]["version"] for reply in replies}
    assert versions == {bundle.version, renamed.version}
    for each in replicas:
        eventually(lambda each=each: len(each.children()) == 1)


def test_a_version_that_one_replica_cannot_load_is_promoted_nowhere(replicas, bundle, renamed):
    first, second = replicas
    second.cannot_load(renamed).touch()
    with traffic(first, second):
        load(first, renamed)
        refusal = promote(first, renamed)
    second.cannot_load(renamed).unlink()
    assert (refusal.status_code, refusal.json()["code"]) == (422, "bad_bundle")
    assert "It lacks a library." in refusal.json()["detail"]
    assert [answering(each) for each in replicas] == [bundle.version] * 2


def test_a_replica_that_cannot_follow_is_not_ready_until_a_rollback(
    replicas, bundle, variant, tmp_path
):
    first, second = replicas
    newer = variant(("max_error = 0.05", "max_error = 0.06"))
    second.cannot_load(newer).touch()
    options = second.command[second.command.index("--redis-url") : -2]
    with Triagate([newer.path], tmp_path / "state", *options) as third:
        assert answering(third) == newer.version
    eventually(lambda: answering(first) == newer.version)
    eventually(lambda: not second.answers())
    assert second.http.post("/predict", content=CLEAR).json()["code"] == "model_not_loaded"
    standing = first.http.get("/models/bars/versions").json()
    assert {each["fault"] for each in standing["replicas"]} <= {None, "It lacks a library."}
    assert second.http.post("/models/bars/rollback").status_code == 200
    assert second.answers()
    assert [answering(each) for each in replicas] == [bundle.version] * 2


def test_a_bundle_that_fails_its_checks_is_refused_with_the_reason(replicas, bundle, tmp_path):
    first = replicas[0]
    model = next(name for name in bundle.manifest.files if name.endswith(".onnx"))

    def resealed(name, change):
        folder = shutil.copytree(bundle.path, tmp_path / name)
        (folder / "bundle.json").unlink()
        fields = json.loads((change(folder) or bundle.manifest).model_dump_json())
        fields["files"] = {file.name: _digest(file) for file in folder.iterdir()}
        (folder / "bundle.json").write_text(json.dumps(fields | {"version": _version(fields)}))
        return zipped(folder)

    def wrong_mean(_):
        spec = bundle.manifest.spec
        moved = spec.model_copy(update={"input": spec.input.model_copy(update={"mean": [0.4]})})
        return bundle.manifest.model_copy(update={"spec": moved})

    def escaping():
        fields = json.loads((bundle.path / "bundle.json").read_text())
        fields["files"]["../../escaped"] = "0"
        more = {"bundle.json": json.dumps(fields), "bundle/../../escaped": b"x"}
        return zipped(bundle.path, **more)

    before = first.http.get("/models/bars/versions").json()["versions"]
    for content, status, reason in [
        (b"not a zip", 422, "not a zip"),
        (zipped(bundle.path, **{model: b"changed"}), 422, "missing or changed"),
        (zipped(bundle.path, padding=bytes(2**23)), 413, "4 MiB"),
        (escaping(), 422, "not beside it"),
        (resealed("broken", lambda folder: (folder / model).write_text("x") and None), 422, "load"),
        (resealed("probes", wrong_mean), 422, "would review every case"),
    ]:
        reply = first.http.post("/models", content=content)
        assert (reply.status_code, reason in reply.json()["detail"]) == (status, True), reply.text
    assert first.http.get("/models/bars/versions").json()["versions"] == before
    assert not list(first.log.parent.rglob("escaped"))
    assert answering(first) == bundle.version


def test_a_restart_keeps_what_was_promoted(bundle, renamed, tmp_path, variant):
    state, other = tmp_path / "state", variant(('"bars"', '"stripes"'))
    with Triagate([bundle.path], state, "--workers", 1) as server:
        for each in (renamed, other):
            load(server, each)
            assert promote(server, each).status_code == 200
    with server:
        assert "served before, and was replaced" in server.log.read_text()
        assert answering(server) == renamed.version
        assert answering(server, params={"model": "stripes"}) == other.version
        assert server.http.delete("/models/bars").status_code == 409
        assert server.http.delete("/models/stripes").status_code == 200
        assert server.http.post("/predict?model=stripes", content=CLEAR).status_code == 404
