"""Replicas that are out of step with the rest: cut off, or unable to load what was promoted."""

import json
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from loadtests.servers import Redis, Triagate, redis_program
from tests.peers import eventually
from tests.programs import patched
from tests.serving.test_lifecycle import CLEAR, PICKY, answering, load, promote, zipped
from tests.support import need
from triagate.bundle.folder import _version

# Or each test would wait 12 seconds for a replica to be given up.
BRISK = """
if "serve" in sys.orig_argv:
    from triagate.serving import replicas
    replicas.BEAT_SECONDS, replicas.GONE_SECONDS = 0.3, 3
"""


@pytest.fixture(scope="module")
def newer(variant):
    return variant(("max_error = 0.05", "max_error = 0.06"))


@pytest.fixture(scope="module")
def replicas(bundle, tmp_path_factory):
    need(redis_program())
    folder = tmp_path_factory.mktemp("stragglers")
    with Redis(folder / "redis") as redis:
        options = "--redis-url", redis.url, "--blobs", folder / "blobs", "--workers", 1
        first = Triagate([bundle.path], folder / "first", *options)
        second = patched(Triagate([], folder / "second", *options), PICKY + BRISK)
        first.options, second.cannot_load = options, lambda each: folder / each.version
        with first, second:
            yield first, second


def decided(server):
    return server.http.post("/predict", content=CLEAR).json()


def test_a_pause_sent_to_a_replica_that_is_behind_stops_the_version_that_serves(
    replicas, bundle, newer, tmp_path
):
    first, second = replicas
    second.cannot_load(newer).touch()
    with Triagate([newer.path], tmp_path / "state", *first.options):
        eventually(lambda: answering(first) == newer.version and not second.answers())
    assert second.http.post("/models/bars/pause").is_success
    eventually(lambda: decided(first)["reasons"] == ["paused"])
    assert second.http.post("/models/bars/resume").is_success
    eventually(lambda: decided(first)["decision"] == "accept")
    second.cannot_load(newer).unlink()
    assert promote(first, bundle).is_success
    assert second.http.post("/models/bars/resume").is_success  # the pause covered its version too


def test_a_replica_that_missed_a_rollback_never_answers_with_the_withdrawn_version(
    replicas, bundle, newer
):
    first, second = replicas
    load(first, newer)
    assert promote(first, newer).status_code == 200
    second.process.send_signal(signal.SIGSTOP)
    try:
        assert first.http.post("/models/bars/rollback").status_code == 200
        with ThreadPoolExecutor(1) as threads:
            waiting = threads.submit(decided, second)
            second.process.send_signal(signal.SIGCONT)
    finally:
        second.process.send_signal(signal.SIGCONT)
    answer = waiting.result().get("model") or eventually(lambda: decided(second).get("model"))
    assert answer["version"] == bundle.version


def test_a_new_replica_whose_bundle_fails_its_probes_replaces_nothing(replicas, bundle, tmp_path):
    first = replicas[0]
    folder = shutil.copytree(bundle.path, tmp_path / "bundle")
    fields = json.loads((folder / "bundle.json").read_text())
    del fields["version"]
    fields["spec"]["input"]["mean"] = [0.4]
    (folder / "bundle.json").write_text(json.dumps(fields | {"version": _version(fields)}))
    with (
        pytest.raises(RuntimeError, match="would review every case"),
        Triagate([folder], tmp_path / "state", *first.options),
    ):
        pass
    assert first.http.get("/models/bars/versions").json()["serving"] == bundle.version


def test_an_upload_keeps_and_reads_nothing_but_its_own_files(replicas, bundle, newer):
    first = replicas[0]
    stray = {"patients.csv": b"name\nPlanted"}
    assert first.http.post("/models", content=zipped(newer.path, **stray)).is_success
    assert b"patients.csv" not in (first.options[3] / "bundles" / newer.version).read_bytes()

    fields = json.loads((bundle.path / "bundle.json").read_text())
    del fields["version"]
    member = fields["network"]["members"][0]
    member["trunk"] = str(bundle.path / member["trunk"])
    manifest = {"bundle.json": json.dumps(fields | {"version": _version(fields)})}
    reply = first.http.post("/models", content=zipped(bundle.path, **manifest))
    assert (reply.status_code, "not among its files" in reply.text) == (422, True)
