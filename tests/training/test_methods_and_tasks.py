"""Train, build and predict, for every method and task."""

import numpy as np
import pytest

from tests.support import CLASSES, bars
from triagate.library import build, predict
from triagate.training import Recipe, train

ANYWHERE = ["softmax", "mc_dropout", "ensemble", "tta", "bayesian"]
COUNT, TESTED = 700, 40


def run(folder, arrays, method, epochs, **settings):
    """The predictions for the first cases of `arrays`, which neither training nor build saw."""
    parts = {"test": slice(TESTED), "val": slice(TESTED, 100), "train": slice(100, None)}
    data = folder / "data.npz"
    np.savez(data, **{f"{n}_{k}": v[part] for n, part in parts.items() for k, v in arrays.items()})
    recipe = Recipe({"uncertainty": {"method": method}, **settings}, epochs=epochs, members=2)
    trained = train(data, folder / "model", recipe, split="train")
    bundle = build(trained.model_toml, data, folder / "bundle", split="val", exact=True)
    results = list(predict(bundle.path, data, split="test"))
    doubts = [result["uncertainty"]["epistemic"] for result in results]
    assert set(doubts) == {None} if method == "softmax" else max(doubts) > 0
    return [result["prediction"] for result in results]


def cases(method):
    """Inputs, and the two hidden causes that show in them. Tables train faster, where they do."""
    causes = np.random.default_rng(0).uniform(-1, 1, (COUNT, 2))
    if method != "tta":
        return {"features": causes * [1000, 0.01] + [5000, 1]}, causes
    ramp = np.linspace(-60, 60, 8)
    images = 128 + causes[:, :1, None] * ramp + causes[:, 1:, None] * ramp[:, None]
    return {"images": images.astype(np.uint8)}, causes


def boxes(count, *size):
    """Noisy images or volumes, each with one bright box."""
    random = np.random.default_rng(0)
    masks = np.zeros((count, *size), np.uint8)
    for mask in masks:
        mask[tuple(slice(at := random.integers(side - 3), at + 4) for side in size)] = 1
    images = (random.integers(40, 100, masks.shape) + 120 * masks).astype(np.uint8)
    return {"images": images, "masks": masks}


@pytest.mark.parametrize("method", [*ANYWHERE, "laplace", "evidential"])
def test_classification(tmp_path, method):
    arrays, causes = cases(method)
    labels = np.digitize(causes.sum(axis=1), [-0.4, 0.4])
    if method in ("mc_dropout", "bayesian"):  # these change the CNN itself
        images, labels = bars(COUNT)
        arrays = {"images": images}
    answers = run(tmp_path, arrays | {"labels": labels}, method, 6, classes=CLASSES)
    assert np.mean([CLASSES.index(answer["label"]) for answer in answers] == labels[:TESTED]) > 0.7


@pytest.mark.parametrize(
    ("method", "output"),
    [
        *((method, "mean_variance") for method in [*ANYWHERE, "laplace"]),
        ("evidential", "evidence"),
        ("mc_dropout", "quantiles"),
    ],
)
def test_regression_answers_in_the_labels_units(tmp_path, method, output):
    arrays, causes = cases(method)
    labels = 300 + 100 * causes[:, 0] + np.random.default_rng(1).normal(0, 10, COUNT)
    settings = {"model": {"output": output}, "policy": {"tolerance": 30, "coverage": 0.9}}
    answers = run(tmp_path, arrays | {"labels": labels}, method, 10, **settings)
    truth = labels[:TESTED]
    assert np.abs([answer["value"] for answer in answers] - truth).mean() < 15
    low, high = np.array([answer["interval"] for answer in answers]).T
    assert np.mean((low <= truth) & (truth <= high)) > 0.7
    assert np.median(high - low) < 80


@pytest.mark.parametrize("method", [*ANYWHERE, "laplace"])
def test_findings_with_most_labels_unknown(tmp_path, method):
    arrays, causes = cases(method)
    labels = (causes > 0).astype(float)
    labels[100:][np.random.default_rng(1).random((COUNT - 100, 2)) < 0.7] = np.nan
    answers = run(tmp_path, arrays | {"labels": labels}, method, 6, data={"blank": "unknown"})
    called = [[name in answer["findings"] for name in "01"] for answer in answers]
    assert np.mean(called == labels[:TESTED]) > 0.85


@pytest.mark.parametrize(
    ("method", "size"), [*((method, (9, 12)) for method in ANYWHERE), ("ensemble", (7, 8, 6))]
)
def test_segmentation(tmp_path, method, size):
    answers = run(tmp_path, boxes(300, *size), method, 12)
    found = [answer["structures"]["structure 1"]["voxels"] for answer in answers]
    assert np.median(found) == pytest.approx(4 ** len(size), rel=0.2)
