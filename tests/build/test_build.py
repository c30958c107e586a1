import json
import subprocess
import sys

import numpy as np
import pytest

from tests.support import CLASSES, bars, write_bars_model, write_project
from triagate.errors import SetupError
from triagate.library import build, predict

SOFTMAX = ('"mc_dropout"', '"softmax"')
ENSEMBLE = [('"mc_dropout"', '"ensemble"'), ('["bars.onnx"]', '["bars.onnx", "other.onnx"]')]
TTA = ('"mc_dropout"', '"tta"\naugmentations = ["vflip", "shift:1,0", "vflip&contrast:1.1"]')
LAPLACE = ('"mc_dropout"', '"laplace"')
EVIDENTIAL = [('"mc_dropout"', '"evidential"'), ('"logits"', '"evidence"')]


def command(*arguments):
    line = [sys.executable, "-m", "triagate", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, check=False)


def on_new_cases(bundle, folder):
    images, labels = bars(2000, seed=1)
    np.savez(folder / "new.npz", images=images)
    results = list(predict(bundle.path, folder / "new.npz"))
    wrong = np.array(CLASSES)[labels] != [result["prediction"]["label"] for result in results]
    return results, wrong, np.array([result["decision"] == "accept" for result in results])


@pytest.mark.parametrize(
    ("edits", "model", "passes"),
    [
        ([], {}, 20),
        ([SOFTMAX], {}, 1),
        ([SOFTMAX, ('"logits"', '"probabilities"')], {"ending": "Softmax"}, 1),
        (ENSEMBLE, {}, 2),
        ([TTA], {}, 4),
        ([(TTA[0], TTA[1].replace("tta", "mc_dropout"))], {}, 20),
        ([LAPLACE], {}, 20),
        ([LAPLACE, ('"logits"', '"probabilities"')], {"ending": "Softmax"}, 20),
        (EVIDENTIAL, {"ending": "Exp"}, 1),
    ],
)
def test_each_method_keeps_its_promise_on_new_cases(tmp_path, edits, model, passes):
    project = write_project(tmp_path, *edits, **model)
    write_bars_model(tmp_path / "other.onnx", gain=2.0)
    results, wrong, accepted = on_new_cases(build(*project, tmp_path / "bundle"), tmp_path)
    assert wrong.mean() > 0.05 >= wrong[accepted].mean()
    assert accepted.mean() > 0.7
    assert max(result["passes"] for result in results) == passes
    assert {result["uncertainty"]["epistemic"] is None for result in results} == {SOFTMAX in edits}
    assert all(bool(result["reasons"]) == (result["decision"] == "review") for result in results)


def test_the_ladder_saves_passes_and_keeps_the_exact_answers(bundle, tmp_path):
    exact = build(*write_project(tmp_path), tmp_path / "exact", exact=True)
    full, full_wrong, full_accepted = on_new_cases(exact, tmp_path)
    tuned, wrong, accepted = on_new_cases(bundle, tmp_path)
    assert {result["passes"] for result in full} == {20}
    assert np.mean([result["passes"] for result in tuned]) < 10
    assert wrong.mean() - full_wrong.mean() <= 0.003
    assert full_accepted.mean() - accepted.mean() <= 0.01


def test_the_command_prints_the_split_and_then_the_certificate(tmp_path):
    toml, data = write_project(tmp_path)
    done = command("build", toml, "--data", data, "--out", tmp_path / "bundle", "--json")
    assert json.loads(done.stdout)["certified"] is True
    parts = ["500 for tuning, 1,000 to certify", "max_error = 0.003 at best", "Tuning", "CERTIFIED"]
    places = [done.stderr.index(part) for part in parts]
    assert places == sorted(places)


def test_too_few_labels_give_a_bundle_that_reviews_everything(tmp_path):
    toml, data = write_project(tmp_path, count=60)
    done = command("build", toml, "--data", data, "--out", tmp_path / "bundle")
    assert done.returncode == 0
    assert "NOT CERTIFIED" in done.stdout
    assert "labels would do" in done.stdout
    assert all("not_certified" in line["reasons"] for line in predict(tmp_path / "bundle", data))


@pytest.mark.parametrize(
    ("edits", "model", "message"),
    [
        ([("max_error", "max_eror")], {}, "unknown key 'max_eror'; did you mean 'max_error'"),
        ([(', "right"]', ', "right", "top"]')], {}, "gives 3 values.*lists 4 classes"),
        ([("[12, 12]", "[14, 12]")], {}, "N x 1 x 12 x 12.*N x 1 x 14 x 12"),
        ([], {"drop": 0}, "no dropout in its graph"),
        ([], {"ending": "Softmax"}, "gives probabilities"),
        ([('"logits"', '"probabilities"')], {}, "not probabilities"),
        ([("held_out = true", "held_out = false")], {}, "false certificate"),
        ([("held_out = true", "")], {}, "data.held_out is missing"),
        ([("bars.onnx", "data.npz")], {}, "not an ONNX model"),
        ([("bars.onnx", "gone.onnx")], {}, "does not exist"),
        ([("0.05", "5")], {}, "max_error: Input should be less than 1"),
        ([('"bars"', "bars")], {}, "not valid TOML.*line 2"),
        (ENSEMBLE, {}, "Every pass gives the same output"),
    ],
)
def test_a_wrong_model_toml_gets_one_clear_message(tmp_path, edits, model, message):
    project = write_project(tmp_path, *edits, count=30, **model)
    write_bars_model(tmp_path / "other.onnx")
    with pytest.raises(SetupError, match=message):
        build(*project, tmp_path / "bundle")
    assert not (tmp_path / "bundle").exists()


def test_the_command_shows_no_traceback(tmp_path):
    toml, data = write_project(tmp_path, drop=0)
    done = command("build", toml, "--data", data, "--out", tmp_path / "bundle")
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)


def test_build_overwrites_nothing_but_a_bundle_and_that_only_when_told(tmp_path):
    project = write_project(tmp_path, count=30)
    with pytest.raises(SetupError, match="not a bundle's"):
        build(*project, tmp_path, force=True)
    build(*project, tmp_path / "bundle")
    with pytest.raises(SetupError, match="--force"):
        build(*project, tmp_path / "bundle")


def test_predict_prints_a_line_for_each_input_in_order(bundle, tmp_path):
    np.savez(tmp_path / "two.npz", images=bars(2)[0])
    (tmp_path / "bad.png").write_text("text")
    done = command("predict", bundle.path, tmp_path / "bad.png", tmp_path / "two.npz")
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert [line["input"][-7:] for line in lines] == ["bad.png", ".npz[0]", ".npz[1]"]
    assert ["decision" in line for line in lines] == [False, True, True]
    assert done.returncode == 1
