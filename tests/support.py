"""A small synthetic problem and a model that solves it, so that most tests need no real data."""

import io
import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from PIL import Image
from pydicom import Dataset, uid

ROOT = Path(__file__).parent.parent
CLASSES = ["left", "middle", "right"]
SIZE = 12

TOML = """
name = "bars"
task = "classification"
classes = ["left", "middle", "right"]

[model]
files = ["bars.onnx"]
output = "logits"

[input]
kind = "image"
size = [12, 12]
channels = 1

[uncertainty]
method = "mc_dropout"

[data]
held_out = true

[policy]
max_error = 0.05
audit_rate = 0.0
"""


def missing(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is missing")


def need(program):
    return shutil.which(program) or missing(program)


def real_data(name):
    path = ROOT.parent / "shared" / "data" / name
    return path if path.exists() else missing(f"The data set {name}")


def bars(count, seed=0):
    """Noisy images in which one third is brighter. Some are too faint to tell."""
    random = np.random.default_rng(seed)
    labels = random.integers(3, size=count)
    bright = (np.arange(SIZE) // 4 == labels[:, None])[:, None, :]
    images = random.normal(100, 25, (count, SIZE, SIZE))
    images += bright * random.uniform(0, 50, (count, 1, 1))
    return images.clip(0, 255).astype(np.uint8), labels


def write_model(path, nodes, constants, shape=(1, SIZE, SIZE)):
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", *shape])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)


def write_bars_model(path, drop=0.2, ending="Identity", gain=4.0):
    """Sixteen hidden units a class each measure how much brighter its third is than the rest."""
    third = np.tile(np.arange(SIZE) // 4, SIZE)[:, None] == np.arange(3)
    constants = {
        "first": np.repeat(third - 1 / 3, 16, axis=1).astype(np.float32) / 16,
        "second": np.repeat(np.eye(3), 16, axis=0).astype(np.float32) * np.float32(gain),
        "drop": np.float32(drop),
        "training": True,
    }
    nodes = [
        helper.make_node("Flatten", ["x"], ["flat"]),
        helper.make_node("MatMul", ["flat", "first"], ["hidden"]),
        helper.make_node("Dropout", ["hidden", "drop", "training"], ["thinned"])
        if drop
        else helper.make_node("Identity", ["hidden"], ["thinned"]),
        helper.make_node("MatMul", ["thinned", "second"], ["logits"]),
        helper.make_node(ending, ["logits"], ["y"]),
    ]
    write_model(path, nodes, constants)


def write_project(folder, *edits, count=1500, **model):
    """model.toml with each (old, new) of `edits` applied, its model, and labelled data."""
    folder.mkdir(parents=True, exist_ok=True)
    text = TOML
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    (folder / "model.toml").write_text(text)
    write_bars_model(folder / "bars.onnx", **model)
    images, labels = bars(count)
    np.savez(folder / "data.npz", images=images, labels=labels)
    return folder / "model.toml", folder / "data.npz"


def encode(pixels, kind="PNG", **options):
    picture = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    picture.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def dicom(pixels, photometric="MONOCHROME2", bits=None, **tags):
    dataset = Dataset()
    dataset.SOPClassUID = uid.SecondaryCaptureImageStorage
    dataset.set_pixel_data(pixels, photometric, bits or 8 * pixels.itemsize)
    dataset.update(tags)
    dataset.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()


def clear_case():
    image = np.random.default_rng(1).normal(100, 25, (SIZE, SIZE)).clip(0, 200).astype(np.uint8)
    image[:, :4] += 35
    return image


def strange_case(seed=0):
    return np.random.default_rng(seed).choice([0, 255], (SIZE, SIZE)).astype(np.uint8)
