import json
import math
import shutil
import subprocess
import sys

import numpy as np
import pytest

from tests.support import ROOT, SIZE, bars, clear_case, dicom, encode, strange_case
from triagate import inputs
from triagate.bundle import open_bundle
from triagate.cases import Uncertainty
from triagate.errors import SetupError
from triagate.inputs import tensor
from triagate.inputs.decoded import from_array
from triagate.pipeline import Gate
from triagate.pipeline.policy import doubts
from triagate.runtime.device import gpu_count
from triagate.spec import PolicySpec


def decide(gate, *images):
    prepared = [inputs.prepare(from_array(image), gate.spec.input) for image in images]
    return [result for result, _ in gate.decide(prepared)]


def test_a_result_depends_on_neither_batch_nor_order_nor_threads(bundle):
    images = bars(150, seed=3)[0]
    together = decide(Gate(bundle), *images)
    gate = Gate(bundle, threads=2)
    for other in (decide(gate, *images[::-1])[::-1], [decide(gate, image)[0] for image in images]):
        for one, two in zip(together, other, strict=True):
            assert (one.decision, one.passes) == (two.decision, two.passes)
            expected = pytest.approx(two.prediction["probabilities"], abs=1e-4)
            assert one.prediction["probabilities"] == expected


def test_blank_strange_and_invalid_cases_go_to_review_and_spare_their_neighbours(bundle):
    gate = Gate(bundle)
    images = [np.full((SIZE, SIZE), 100, np.uint8), strange_case(), clear_case()]
    prepared = [inputs.prepare(from_array(image), gate.spec.input) for image in images]
    invalid = inputs.Prepared(np.full((1, SIZE, SIZE), np.inf, np.float32), blank=False)
    results = [result for result, _ in gate.decide([invalid, *prepared])]
    expected = [["invalid_output"], ["unfamiliar_input"], ["unfamiliar_input"], []]
    assert [result.reasons for result in results] == expected
    assert results[0].prediction is None


def test_a_distance_that_is_not_a_number_fails_the_guard(bundle, monkeypatch):
    monkeypatch.setattr("triagate.pipeline.gate.outline", lambda tensors: np.full((1, 1), math.nan))
    assert decide(Gate(bundle), clear_case())[0].reasons == ["unfamiliar_input"]


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ((0.9, 0.1), ["ambiguous"]),
        ((0.1, 0.9), ["model_unsure"]),
        ((0.5, 0.5), ["ambiguous", "model_unsure"]),
        ((None, None), ["low_confidence"]),
    ],
)
def test_reasons_name_the_kind_of_uncertainty(parts, expected):
    assert doubts(Uncertainty(1.0, *parts), PolicySpec()) == expected


def test_a_changed_resize_voids_the_certificate(bundle, monkeypatch):
    resize, nearest = tensor._resize, {"interpolation": "nearest"}
    monkeypatch.setattr(tensor, "_resize", lambda spec: resize(spec.model_copy(update=nearest)))
    gate = Gate(bundle)
    assert "probe files differ" in gate.fault
    assert decide(gate, clear_case())[0].reasons == ["not_certified"]


LAZY_GATE = """
import sys
from pathlib import Path
from triagate import inputs
from triagate.bundle import open_bundle
from triagate.pipeline import Gate

folder = Path(sys.argv[2])
gate = Gate(open_bundle(Path(sys.argv[1])), "cpu", lazily=True)

def reasons(name):
    decoded = inputs.decode((folder / name).read_bytes(), gate.spec.input)
    return gate.decide([inputs.prepare(decoded, gate.spec.input)])[0].result.reasons

assert reasons("png") == []
assert not {"onnx", "pydicom", "scipy", "sklearn", "torch"} & set(sys.modules)

from triagate.inputs.dicom import case
right = case.decode
case.decode = lambda *call: (read := right(*call))._replace(values=read.values[::-1])
assert reasons("dicom") == ["not_certified"]
"""


def test_a_lazy_gate_imports_little_and_probes_dicom_before_its_first_dicom_case(bundle, tmp_path):
    (tmp_path / "png").write_bytes(encode(clear_case()))
    (tmp_path / "dicom").write_bytes(dicom(clear_case(), WindowCenter=128, WindowWidth=256))
    subprocess.run([sys.executable, "-c", LAZY_GATE, bundle.path, tmp_path], check=True)


def test_a_changed_or_newer_bundle_is_refused(bundle, tmp_path):
    copy = shutil.copytree(bundle.path, tmp_path / "copy")
    assert open_bundle(copy).version == bundle.version
    manifest = (copy / "bundle.json").read_text()
    (copy / "bundle.json").write_text(manifest.replace('"max_error": 0.05', '"max_error": 0.001'))
    with pytest.raises(SetupError, match="voids its certificate"):
        open_bundle(copy)
    (copy / "bundle.json").write_text(manifest.replace("\n", "\r\n"))
    with (copy / "member0-head.onnx").open("ab") as file:
        file.write(b"\0")
    with pytest.raises(SetupError, match="changed since"):
        open_bundle(copy)
    (copy / "bundle.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(SetupError, match="newer"):
        open_bundle(copy)


def test_the_shipped_bundle_is_certified_here():
    assert Gate(open_bundle(ROOT / "models" / "chest-xray" / "bundle")).fault is None


@pytest.mark.skipif(gpu_count() > 0, reason="needs a machine without a GPU")
def test_asking_for_a_missing_gpu_is_an_error(bundle):
    with pytest.raises(SetupError, match="CUDA"):
        Gate(bundle, "cuda")
