"""The files that the pages' commands name, made up and small."""

import json
import re

import numpy as np
from onnx import helper

from tests.support import encode, write_model

CELLS = ["lymphocyte", "monocyte", "neutrophil"]


def cells(count, seed=0, side=28):
    """Noise in which the class is the brightest colour."""
    random = np.random.default_rng(seed)
    labels = np.arange(count) % 3
    images = random.normal(100, 20, (count, side, side, 3))
    images += np.eye(3)[labels][:, None, None] * random.uniform(10, 60, (count, 1, 1, 1))
    return images.clip(0, 255).astype(np.uint8), labels


def strange_cell(seed=0):
    return encode(np.random.default_rng(seed).choice([0, 255], (28, 28, 3)).astype(np.uint8))


def write_class_folders(folder, count, seed=0, side=28):
    for number, (image, label) in enumerate(zip(*cells(count, seed, side), strict=True)):
        (folder / CELLS[label]).mkdir(parents=True, exist_ok=True)
        (folder / CELLS[label] / f"{number}.png").write_bytes(encode(image))


def write_cell_model(path):
    spread = np.repeat(np.eye(3), 32, axis=1).astype(np.float32)
    constants = {
        "first": spread - np.float32(1 / 3),
        "second": spread.T * 2,
        "drop": np.float32(0.1),
        "training": True,
    }
    nodes = [
        helper.make_node("GlobalAveragePool", ["x"], ["colour"]),
        helper.make_node("Flatten", ["colour"], ["flat"]),
        helper.make_node("MatMul", ["flat", "first"], ["hidden"]),
        helper.make_node("Dropout", ["hidden", "drop", "training"], ["thinned"]),
        helper.make_node("MatMul", ["thinned", "second"], ["y"]),
    ]
    write_model(path, nodes, constants, (3, 28, 28))


def fill_in(toml):
    """Does each TO DO of a model.toml that `init` wrote for the cell model."""
    text = toml.read_text()
    for key, value in {"classes": CELLS, "output": "logits", "held_out": True}.items():
        text, count = re.subn(rf"(?m)^(# )?{key} = .*", f"{key} = {json.dumps(value)}", text)
        assert count == 1, key
    toml.write_text(text)
