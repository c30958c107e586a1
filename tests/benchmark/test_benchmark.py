"""The benchmark can fail, and its peers do the work that they are said to do."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pytest

from loadtests.benchmark import checks, report
from loadtests.benchmark.figures import Outcome, Ratio
from loadtests.load import LoadFailed, run_load
from loadtests.peers.classifier import float32_passes
from loadtests.peers.graphs import with_masks
from loadtests.servers import ROOT
from tests.support import need


def quality(accuracy=90, acceptance=80):
    exact = {"cases": 1000, "accuracy": 90, "acceptance": 80}
    return checks.quality(
        {"exact": exact, "tuned": exact | {"accuracy": accuracy, "acceptance": acceptance}}
    )


@pytest.mark.parametrize(
    ("ratio", "verdict"),
    [
        (Ratio("rate", 200, 100, "req/s", must=2, aim=5), "2x: met"),
        (Ratio("rate", 199, 100, "req/s", must=2, aim=5), "2x: MISSED"),
        (Ratio("delay", 1, 2, "ms", must=0.7, at_most=True), "at most 0.7x: met"),
        (Ratio("delay", 2, 2, "ms", must=0.7, at_most=True), "at most 0.7x: MISSED"),
    ],
)
def test_a_missed_target_is_shown_and_fails_the_run(ratio, verdict):
    outcome = Outcome([ratio], quality())
    assert verdict in report.summary({"dropout": outcome})
    assert outcome.passes == verdict.endswith("met")


def test_lost_quality_fails_the_run():
    assert Outcome([], quality(89.8, 79.1)).passes
    assert not Outcome([], quality(accuracy=89.6)).passes
    assert not Outcome([], quality(acceptance=78.9)).passes


def test_the_peers_passes_differ_and_do_not_depend_on_the_batch():
    model = ROOT / "models" / "blood-cells" / "cnn.onnx"
    alone, together = (float32_passes([with_masks(model, 20, one)]) for one in (True, False))
    tensors = np.random.default_rng(0).uniform(-1, 1, (3, 3, 28, 28)).astype(np.float32)
    logits = together(tensors)
    assert logits.shape == (3, 20, 8)
    assert logits.std(axis=1).min() > 0.01
    assert np.vstack([alone(each[None]) for each in tensors]) == pytest.approx(logits, abs=1e-3)


class Postponing(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response_only(202)
        self.send_header("Content-Length", "0")
        self.end_headers()


def test_a_reply_of_202_is_no_answer(tmp_path):
    need("wrk")
    (tmp_path / "0").write_bytes(b"case")
    with ThreadingHTTPServer(("127.0.0.1", 0), Postponing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        target = SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}", headers={})
        with pytest.raises(LoadFailed):
            run_load(target, tmp_path, 1, 1)
        server.shutdown()
