"""Ladders in reduced precision: when they are kept, what they hold, and where they serve."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from onnx.helper import make_node

from tests.build.test_build import ENSEMBLE, LAPLACE, TTA, command, on_new_cases
from tests.pipeline.test_gate import decide
from tests.support import ROOT, bars, real_data, write_bars_model, write_model, write_project
from triagate.build import reduced, stopping
from triagate.build.wording import describe_certificate
from triagate.library import build
from triagate.methods.onnx import quantising, ranges, thinning
from triagate.pipeline import Gate
from triagate.runtime import onnx_member
from triagate.runtime.device import processor_kind


def built(folder, *edits, precision="int8", **model):
    project = write_project(folder, *edits, **model)
    write_bars_model(folder / "other.onnx", gain=2.0)
    return build(*project, folder / "bundle", precision=precision, device="cpu")


@pytest.fixture(scope="module")
def int8(tmp_path_factory):
    return built(tmp_path_factory.mktemp("int8"))


@pytest.mark.parametrize(
    ("precision", "edits"),
    [("int8", []), ("int8", ENSEMBLE), ("int8", [TTA]), ("int8", [LAPLACE]), ("float16", [])],
)
def test_a_reduced_ladder_serves_and_keeps_the_promise(tmp_path, precision, edits):
    bundle = built(tmp_path, *edits, precision=precision)
    portable, faster = bundle.manifest.ladders
    assert (portable.device, faster.device) == (None, processor_kind("cpu"))
    assert (faster.name, faster.stages[-1].precision) == (precision, "float32")
    assert faster.stages[0].passes >= 2
    gate = Gate(bundle, "cpu")
    assert (gate.ladder, gate.passed_over) == (faster, None)
    assert decide(gate, bars(1)[0][0])[0].ladder == precision
    _, wrong, accepted = on_new_cases(bundle, tmp_path)
    assert accepted.mean() > 0.7
    assert wrong[accepted].mean() <= 0.05


def test_its_certificate_counts_what_the_gate_accepts(tmp_path, monkeypatch):
    from triagate.build import filling

    splits, certify = [], filling.certify_ladder
    monkeypatch.setattr(filling, "certify_ladder", lambda *a: splits.append(a[4]) or certify(*a))
    bundle = built(tmp_path)
    images = bars(1500)[0][splits[0].certification]
    for ladder in bundle.manifest.ladders:
        results = decide(Gate(bundle, "cpu", ladder=ladder.name), *images)
        assert {result.ladder for result in results} == {ladder.name}
        assert sum(each.decision == "accept" for each in results) == ladder.certificate.accepted
        assert np.mean([each.passes for each in results]) == ladder.certificate.mean_passes


def test_on_another_kind_of_processor_float32_serves_and_says_so(int8, monkeypatch):
    monkeypatch.setattr("triagate.pipeline.gate.processor_kind", lambda device: "riscv64")
    gate = Gate(int8, "cpu")
    assert (gate.ladder.name, gate.fault) == ("float32", None)
    assert "this is riscv64" in gate.passed_over
    assert decide(gate, bars(1)[0][0])[0].ladder == "float32"


@pytest.mark.parametrize("broken", [False, True])
def test_integer_kernels_that_differ_or_fail_leave_float32_serving(int8, monkeypatch, broken):
    class Saturating(onnx_member.Session):
        def __init__(self, model, *rest):
            super().__init__(model, *rest)
            self.most = 0.01 if "int8" in model.name else np.inf
            if broken and "int8" in model.name:
                raise NotImplementedError

        def run(self, feed):
            return [np.minimum(array, self.most) for array in super().run(feed)]

    monkeypatch.setattr(onnx_member, "Session", Saturating)
    gate = Gate(int8, "cpu")
    assert (gate.ladder.name, gate.fault) == ("float32", None)
    assert ("cannot run it" if broken else "probe files differ") in gate.passed_over


def test_a_model_that_stays_in_float32_says_why_and_keeps_no_int8_file(tmp_path, monkeypatch):
    def refusal(name, precision="int8", **options):
        bundle = built(tmp_path / name, precision=precision, **options)
        assert [ladder.name for ladder in bundle.manifest.ladders] == ["float32"]
        assert not [file for file in bundle.manifest.files if "int8" in file]
        return describe_certificate(bundle.manifest)

    assert "too small to gain" in refusal("small", None)
    assert "200 tuning cases" in refusal("few", count=540)
    with monkeypatch.context() as patch:
        patch.setattr(reduced, "_LEAST_BYTES", 0)
        patch.setattr(reduced, "_CLEAR_GAIN", 100)
        assert "not clearly faster" in refusal("slow", None)
    monkeypatch.setattr(quantising, "to_integers", lambda *_: 1 / 0)
    assert "could not be quantised" in refusal("odd")


def test_careless_quantisation_loses_no_quality(bundle, tmp_path, monkeypatch):
    """With only a few levels, cases must go on to float32."""
    spanning = ranges.Levels.spanning
    monkeypatch.setattr(ranges.Levels, "spanning", lambda low, high: spanning(40 * low, 40 * high))
    _, wrong, accepted = on_new_cases(built(tmp_path), tmp_path)
    _, full_wrong, full_accepted = on_new_cases(bundle, tmp_path)
    assert wrong.mean() - full_wrong.mean() <= 0.003
    assert full_accepted.mean() - accepted.mean() <= 0.02


@pytest.mark.parametrize("harmful", [False, True])
def test_a_thinned_network_is_kept_unless_it_changes_the_answers(tmp_path, monkeypatch, harmful):
    toml, data = write_project(tmp_path, ('"mc_dropout"', '"softmax"'))
    third = np.tile(np.arange(12) // 4, 12)[:, None] == np.arange(3)
    weights = {"blur": np.full((32, 1, 3, 3), 1 / 9), "again": np.full((32, 32, 3, 3), 1 / 288)}
    weights["last"] = 4 * (third - 1 / 3)
    nodes = [
        make_node("Conv", ["x", "blur"], ["1"], pads=[1] * 4),
        make_node("Conv", ["1", "again"], ["2"], pads=[1] * 4),
        make_node("ReduceMean", ["2"], ["3"], axes=[1]),
        make_node("Flatten", ["3"], ["4"]),
        make_node("MatMul", ["4", "last"], ["y"]),
    ]
    write_model(tmp_path / "bars.onnx", nodes, {k: w.astype("f") for k, w in weights.items()})
    monkeypatch.setattr(thinning, "_LEAST_WORK", 0)
    monkeypatch.setattr(reduced, "_THINNING_ERRORS", (0.1,))
    costs = iter([5, 3])  # of the whole network and the thinned one, where float32 costs 10

    def measure(*_):
        return stopping.Costs({("int8", 1): next(costs), ("float32", 1): 10}, 0)

    monkeypatch.setattr(reduced, "_measure", measure)
    if harmful:
        apply = thinning.Factors.apply

        def blinded(factors, *rest):
            apply(replace(factors, first=0 * factors.first), *rest)

        monkeypatch.setattr(thinning.Factors, "apply", blinded)
        monkeypatch.setattr(thinning.Thinning, "_error", lambda *_: 0)
    bundle = build(toml, data, tmp_path / "bundle", precision="int8", device="cpu")
    (kept,) = [file for file in bundle.manifest.files if file.endswith("int8.onnx")]
    assert ("thin" in kept) == bundle.manifest.trial.thinned == (not harmful)
    assert Gate(bundle, "cpu").ladder.name == "int8"
    _, wrong, accepted = on_new_cases(bundle, tmp_path)
    portable, faster = (ladder.certificate.accepted for ladder in bundle.manifest.ladders)
    assert faster == pytest.approx(portable, abs=20)
    assert wrong[accepted].mean() <= 0.05


def test_the_command_reports_the_choice_and_the_gain(tmp_path):
    toml, data = write_project(tmp_path)
    options = ["--out", tmp_path / "bundle", "--precision", "int8", "--device", "cpu", "--json"]
    done = command("build", toml, "--data", data, *options)
    trial = json.loads(done.stdout)["trial"]
    assert f"With int8, the model is {trial['gain']:g} times as fast" in done.stderr


def test_the_blood_model_keeps_its_answers_and_its_guard_in_int8(tmp_path):
    blood, retina = np.load(real_data("blood.npz")), np.load(real_data("retina.npz"))
    images, labels = blood["val_images"], blood["val_labels"].ravel()
    np.savez(tmp_path / "data.npz", images=images[:900], labels=labels[:900])
    folder = shutil.copytree(ROOT / "models" / "blood-cells", tmp_path / "model")
    toml = folder / "model.toml"
    toml.write_text(toml.read_text().replace("passes = 20", "passes = 6"))
    bundle = build(toml, tmp_path / "data.npz", tmp_path / "out", precision="int8", device="cpu")
    fast, portable = Gate(bundle, "cpu"), Gate(bundle, "cpu", ladder="float32")
    assert fast.ladder.name == "int8"
    assert all("unfamiliar_input" in each.reasons for each in decide(fast, *retina["test_images"]))

    ours, theirs = (decide(gate, *images[900:]) for gate in (fast, portable))
    pairs = list(zip(ours, theirs, strict=True))
    assert np.mean([a.prediction["label"] != b.prediction["label"] for a, b in pairs]) <= 0.005
    assert np.mean([a.decision != b.decision for a, b in pairs]) <= 0.02
    for image, together in zip(images[900:940], ours, strict=False):
        assert decide(fast, image)[0].score == pytest.approx(together.score, rel=1e-3)


@pytest.mark.parametrize(("fewer", "warned"), [(0.005, False), (0.03, True)])
def test_build_says_when_the_faster_ladder_sends_more_to_review(int8, fewer, warned):
    portable, faster = int8.manifest.ladders
    known = portable.certificate
    accepted = known.accepted - round(fewer * known.certification_cases)
    certificate = faster.certificate.model_copy(update={"accepted": accepted})
    ladders = [portable, faster.model_copy(update={"certificate": certificate})]
    said = describe_certificate(int8.manifest.model_copy(update={"ladders": ladders}))
    assert ("--precision float32" in said) == warned
