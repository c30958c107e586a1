"""What `triagate train` works out from data, what it refuses, and what it leaves for build."""

import shlex
import sys

import numpy as np
import pytest
from PIL import Image

from tests.programs import invoke
from tests.support import CLASSES, bars
from triagate.bundle import open_bundle
from triagate.errors import SetupError
from triagate.library import build
from triagate.spec import read_spec
from triagate.training import Recipe, train
from triagate.training.describing import describe
from triagate.training.model_toml import render

QUICK = Recipe({"uncertainty": {"method": "softmax"}}, epochs=1)
IMAGES = np.random.default_rng(0).integers(256, size=(30, 6, 9), dtype=np.uint8)


def test_the_command_it_suggests_certifies_only_patients_it_never_saw(tmp_path):
    images, labels = bars(200)
    data = tmp_path / "two a patient.npz"
    np.savez(data, images=images, labels=labels, patient_ids=np.arange(200) // 2)
    options = ["--method", "softmax", "--epochs", "1", "--set", "name=bars"]
    options += ["--set", "policy.max_miss_rate.1=0.1", "--out", str(tmp_path / "model")]
    said = invoke("train", "--data", data, *options)
    assert "trained on 120 cases" in said.stdout
    suggested = shlex.split(said.stdout.splitlines()[-1])
    invoke(*suggested[1:])
    manifest = open_bundle(tmp_path / "model" / "bundle").manifest
    assert manifest.certificate.tuning_cases + manifest.certificate.certification_cases == 40
    assert (manifest.spec.name, manifest.spec.policy.max_miss_rate) == ("bars", {"1": 0.1})


def test_build_refuses_the_split_that_was_trained_on(tmp_path):
    images, labels = bars(60)
    np.savez(data := tmp_path / "data.npz", train_images=images, train_labels=labels)
    trained = train(data, tmp_path / "model", QUICK, split="train")
    assert (trained.cases, trained.held_out) == (60, 0)
    with pytest.raises(SetupError, match="false certificate"):
        build(trained.model_toml, data, tmp_path / "bundle", split="train")


@pytest.mark.parametrize(
    ("labels", "task", "classes"),
    [
        (np.arange(30) % 3, "classification", ["0", "1", "2"]),
        (np.arange(30.0)[:, None] % 2, "classification", ["0", "1"]),
        (np.array(["b", "A", "a "] * 10), "classification", ["A", "b"]),
        (np.eye(3)[np.arange(30) % 3], "classification", ["0", "1", "2"]),
        (np.tri(30, 2, -1), "multilabel", ["0", "1"]),
        (np.array(["Mass|Edema", "No Finding", "Mass"] * 10), "multilabel", ["Edema", "Mass"]),
    ],
)
def test_the_task_and_classes_come_from_the_labels(tmp_path, labels, task, classes):
    np.savez(data := tmp_path / "data.npz", images=IMAGES, labels=labels)
    spec = describe(data, None, Recipe())
    assert (spec.task, spec.classes, spec.input.shape) == (task, classes, (1, 6, 9))


def test_large_pictures_in_folders_shrink_in_proportion(tmp_path):
    for name, colour in zip(CLASSES, ["grey", "grey", "red"], strict=True):
        (tmp_path / name).mkdir()
        Image.new("RGB", (512, 256), colour).save(tmp_path / name / "case.png")
    spec = describe(tmp_path, None, Recipe())
    assert (spec.classes, spec.input.shape) == (CLASSES, (3, 64, 128))


def test_a_table_gives_its_columns_and_patients_and_they_survive_as_text(tmp_path):
    lines = ["Export", 'Patient ID;"Größe ""a\\b""";age;Label', "7;1,5;30;0,25", "8;1,7;40;2"]
    (data := tmp_path / "data.csv").write_text("\r\n".join(lines), encoding="utf-8-sig")
    spec = describe(data, None, Recipe({"policy": {"tolerance": 1}}))
    assert (spec.task, spec.input.columns) == ("regression", ['Größe "a\\b"', "age"])
    assert spec.data.patient_column == "Patient ID"
    (tmp_path / "model.toml").write_text(render(spec), encoding="utf-8")
    assert read_spec(tmp_path / "model.toml") == spec


@pytest.mark.parametrize(
    ("labels", "settings", "message"),
    [
        (np.arange(30), {}, "--task regression or --task classification"),
        (np.arange(30) / 7, {}, "policy.tolerance"),
        (np.array(["mild", "mild.", "severe"] * 10), {}, "'mild' and 'mild.' nearly match"),
        (np.array(["a; b", "a", "b"] * 10), {}, "--task multilabel or"),
        (np.zeros(30), {}, "2 or more classes"),
        (np.arange(30) % 2, {"polcy": {}}, "did you mean 'policy'"),
        (np.arange(30) % 2, {"input": {"spacing": [1, 1]}}, "set input.size too"),
        (np.arange(30) % 2, {"input": {"tile": [4, 4]}}, "whole cases"),
        (np.arange(30) % 2, {"input": 3}, "input is a section"),
        (np.arange(30) % 2, {"model": {"files": ["../x.onnx"]}}, "chooses model.files"),
        (np.arange(30) % 3, {"classes": ["a", "b"]}, "10 of 30 cases cannot be used"),
        (np.tri(30, 2, -1), {"uncertainty": {"method": "evidential"}}, "this is multilabel"),
    ],
)
def test_what_cannot_be_trained_is_named_and_leaves_nothing(tmp_path, labels, settings, message):
    np.savez(data := tmp_path / "data.npz", images=IMAGES, labels=labels)
    with pytest.raises(SetupError, match=message):
        train(data, tmp_path / "model", Recipe(settings))
    assert list(tmp_path.iterdir()) == [data]


def test_a_folder_with_files_is_not_overwritten(tmp_path):
    np.savez(data := tmp_path / "data.npz", images=IMAGES, labels=np.arange(30) % 2)
    with pytest.raises(SetupError, match="already exists"):
        train(data, tmp_path, QUICK)


def test_without_torch_it_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(SetupError, match=r"pip install .*\[torch\]"):
        train(tmp_path / "data.npz", tmp_path / "model")
