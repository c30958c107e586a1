import json
import re
import subprocess
import sys

import nibabel
import numpy as np
import pytest
from mapie.metrics.classification import classification_coverage_score
from sklearn import metrics

from tests.support import CLASSES, bars, strange_case, write_project
from tests.tasks import test_multilabel, test_regression, test_segmentation
from tests.tasks.problems import decide
from triagate.errors import SetupError
from triagate.library import build, evaluate, predict


def values(figures):
    return {name: figure["value"] for name, figure in figures.items()}


def test_figures_agree_with_scikit_learn_and_mapie_when_a_class_is_absent(bundle, tmp_path):
    images, labels = bars(450, seed=2)
    images, labels = images[labels < 2], labels[labels < 2]
    np.savez(data := tmp_path / "new.npz", images=images, labels=labels)
    (found,) = evaluate(bundle.path, data=data, damage=0)["bundles"]

    answers = [result["prediction"] for result in predict(bundle.path, data)]
    chances = np.array([list(answer["probabilities"].values()) for answer in answers])
    sets = np.array([[name in answer["set"] for name in CLASSES] for answer in answers])
    called, every = chances.argmax(axis=1), {"labels": [0, 1, 2]}
    expected = {
        "accuracy": metrics.accuracy_score(labels, called),
        "macro_f1": metrics.f1_score(labels, called, average="macro"),
        "auroc": np.mean([metrics.roc_auc_score(labels == n, chances[:, n]) for n in (0, 1)]),
        "nll": metrics.log_loss(labels, chances, **every),
        "brier": metrics.brier_score_loss(labels, chances, **every),
        "coverage": classification_coverage_score(labels, sets[..., None])[0],
    }
    ours = values(found["quality"] | found["calibration"] | found["coverage"])
    assert {name: ours[name] for name in expected} == pytest.approx(expected, abs=1e-5)
    assert (found["classes"][2]["cases"], values(found["classes"][2]["figures"])["auroc"]) == (
        0,
        None,
    )


def test_cases_that_it_was_built_on_are_left_out_and_wrong_labels_break_it(bundle, tmp_path):
    (old, old_labels), (new, new_labels) = bars(1500), bars(150, seed=2)
    np.savez(tmp_path / "old.npz", images=old[:50], labels=old_labels[:50])
    with pytest.raises(SetupError, match="was used to build"):
        evaluate(bundle.path, data=tmp_path / "old.npz")
    new_labels[:50] = 0
    np.savez(
        tmp_path / "mixed.npz", images=[*old[:50], *new], labels=[*old_labels[:50], *new_labels]
    )
    found = evaluate(bundle.path, data=tmp_path / "mixed.npz", damage=0)
    assert (found["census"]["calibrated_on"], found["census"]["cases"]) == (50, 150)
    assert found["bundles"][0]["conclusion"]["verdict"] == "broken"


def test_the_command_compares_bundles_in_one_self_contained_report(bundle, tmp_path):
    project = write_project(tmp_path, ('"mc_dropout"', '"softmax"'), ('"left"', '"<script>l"'))
    other = build(*project, tmp_path / "other")
    images, labels = bars(120, seed=2)
    np.savez(tmp_path / "new.npz", images=images, labels=labels, site=["<i>$a$", "b"] * 60)
    np.savez(tmp_path / "odd.npz", images=[strange_case(seed) for seed in range(20)])
    command = [sys.executable, "-m", "triagate", "evaluate", bundle.path, other.path, "--json"]
    command += ["--data", "new.npz", "--ood", "odd.npz", "--by", "site", "--report", "r.html"]
    first, second = json.loads(subprocess.check_output(command, cwd=tmp_path))["bundles"]
    assert first["out_of_domain"][0]["acceptance"]["value"] == 0
    assert first["out_of_domain"][0]["scores"]["distance"]["auroc"]["value"] == 1
    assert [group["cases"] for group in first["subgroups"]["site"]] == [60, 60]
    assert {each["kind"] for each in first["robustness"]} >= {
        "noise",
        "blur",
        "contrast",
        "compression",
    }
    assert ["epistemic" in each["error_detection"] for each in (first, second)] == [True, False]
    page = (tmp_path / "r.html").read_text()
    assert not re.search(r'<script|<i>|(src|href)="(?!data:|#)', page)
    assert "&lt;script&gt;l" in page


def test_values(tmp_path):
    bundle, (outputs, truth) = (
        test_regression.built(tmp_path, "quantiles"),
        test_regression.draw("quantiles", 200, 1),
    )
    np.savez(data := tmp_path / "test.npz", features=outputs, labels=truth)
    (found,) = evaluate(bundle.path, data=data, report=tmp_path / "r.html", damage=20)["bundles"]
    said = [answer["value"] for answer in decide(bundle, outputs)[1]]
    expected = metrics.mean_absolute_error(truth, said), metrics.r2_score(truth, said)
    assert [values(found["quality"])[name] for name in ("mae", "r2")] == pytest.approx(
        expected, abs=1e-3
    )


def test_findings(tmp_path):
    bundle, (logits, labels) = (
        test_multilabel.built(tmp_path, test_multilabel.COUNTED),
        test_multilabel.draw(200, 1),
    )
    np.savez(data := tmp_path / "test.npz", features=logits, labels=labels)
    (found,) = evaluate(bundle.path, data=data, report=tmp_path / "r.html", damage=20)["bundles"]
    expected = metrics.roc_auc_score(labels[:, :2], logits[:, :2])
    assert values(found["quality"])["auroc"] == pytest.approx(expected, abs=1e-2)


def test_masks(tmp_path):
    keys, random = 'kind = "volume"\ntile = [8, 8, 8]', np.random.default_rng(5)
    bundle = test_segmentation.built(tmp_path, (8, 8, 8), keys, [(14, 10, 9)] * 12)
    images, masks = zip(
        *(test_segmentation.spots((14, 10, 9), random) for _ in range(6)), strict=True
    )
    np.savez(data := tmp_path / "test.npz", images=images, masks=masks)
    (found,) = evaluate(bundle.path, data=data, report=tmp_path / "r.html", damage=2)["bundles"]
    overlaps = []
    for result, truth in zip(predict(bundle.path, data, out=tmp_path / "out"), masks, strict=True):
        mask = np.asarray(nibabel.load(result["prediction"]["mask"]).dataobj)
        overlaps += [metrics.f1_score((truth == n).ravel(), (mask == n).ravel()) for n in (1, 2)]
    assert values(found["quality"])["dice"] == pytest.approx(np.mean(overlaps))
    assert found["conclusion"]["verdict"] == "uncertified"
