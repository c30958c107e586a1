"""A tiny model for any method and task, and labelled cases that it mostly gets right."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from onnx import helper

from tests.support import write_model
from triagate.library import build

SIDE, HIDDEN = 16, 64
METHODS = ("softmax", "mc_dropout", "ensemble", "tta", "bayesian", "laplace", "evidential")
TASKS = ("classification", "multilabel", "regression", "segmentation")
_UNSUPPORTED = {
    ("multilabel", "evidential"),
    ("segmentation", "evidential"),
    ("segmentation", "laplace"),
}
PAIRS = [(task, method) for task in TASKS for method in METHODS]
PAIRS = [pair for pair in PAIRS if pair not in _UNSUPPORTED]
_POLICIES = {"regression": "tolerance = 2.0", "segmentation": "min_dice = 0.7"}


@dataclass
class Model:
    """Makes its files in `folder`. Outside segmentation, its cases are 16 px images."""

    folder: Path
    task: str = "classification"
    method: str = "mc_dropout"
    classes: int = 3
    shape: tuple = (SIDE, SIDE)
    input: str = f'kind = "image", size = [{SIDE}, {SIDE}]'
    passes: int | None = None

    def __post_init__(self):
        self.name = self.folder.name.replace("_", "-")
        self.toml, self.bundle = self.folder / "model.toml", self.folder / "bundle"
        self.folder.mkdir(parents=True)
        files = [f"{number}.onnx" for number in range(3 if self.method == "ensemble" else 1)]
        for seed, file in enumerate(files):
            write_model(self.folder / file, *self._graph(seed), (1, *self.shape))
        regression = self.task == "regression"
        names = [] if regression else [f"class {number}" for number in range(self.classes)]
        output = "evidence" if self.method == "evidential" else "mean" if regression else "logits"
        extra = ', augmentations = ["brightness:0.02", "contrast:0.9"]' * (self.method == "tta")
        extra += f", passes = {self.passes}" if self.passes else ""
        self.toml.write_text(
            f'name = "{self.name}"\ntask = "{self.task}"\nclasses = {json.dumps(names)}\n'
            f'model = {{ files = {json.dumps(files)}, output = "{output}" }}\n'
            f"input = {{ {self.input}, mean = [0.5], std = [0.05] }}\n"
            f'uncertainty = {{ method = "{self.method}"{extra} }}\ndata.held_out = true\n'
            f"[policy]\nmax_error = 0.1\n{_POLICIES.get(self.task, '')}\n"
        )

    def cases(self, count, seed):
        """Images, and their labels or masks."""
        random = np.random.default_rng(seed)
        if self.task == "segmentation":
            labels = np.array([boxes(self.shape, self.classes, random) for _ in range(count)])
            values = np.float32([0, 4, -4])[labels] + random.normal(0, 0.6, labels.shape)
        else:
            if self.task == "classification":
                labels = random.integers(self.classes, size=count)
                signal = self._codes[labels] * random.uniform(3, 10, (count, 1))
            elif self.task == "multilabel":
                labels = (random.random((count, self.classes)) < 0.2).astype(np.uint8)
                signal = (2.0 * labels - 1) @ self._codes * random.uniform(2, 5, (count, 1))
            else:
                labels = random.normal(0, 2, count)
                signal = 2 * labels[:, None] * self._codes[0]
            values = (signal + random.normal(size=signal.shape)).astype(np.float32) @ self._basis.T
        pixels = (255 * (0.5 + 0.05 * values)).clip(0, 255).astype(np.uint8)
        return pixels.reshape(count, *self.shape), labels

    def data(self, count, seed):
        images, labels = self.cases(count, seed)
        truth = {"masks" if self.task == "segmentation" else "labels": labels}
        np.savez(path := self.folder / f"data-{count}-{seed}.npz", images=images, **truth)
        return path

    def built(self, count=600):
        build(self.toml, self.data(count, 0), self.bundle)
        return self

    @cached_property
    def _basis(self):
        drawn = np.random.default_rng(0).normal(size=(SIDE * SIDE, HIDDEN))
        return np.linalg.qr(drawn)[0].astype(np.float32)

    @cached_property
    def _codes(self):
        """A direction among the hidden features for each class: at right angles, where they fit."""
        codes = np.random.default_rng(1).normal(size=(self.classes, HIDDEN))
        codes = np.linalg.qr(codes.T)[0].T if self.classes <= HIDDEN else codes
        return codes / np.linalg.norm(codes, axis=1, keepdims=True)

    def _graph(self, seed):
        node, evidential = helper.make_node, self.method == "evidential"
        if self.task == "segmentation":
            point, layer = (1,) * len(self.shape), "Conv"
            first = np.ones((4, 1, *point))
            second = np.tile([[0], [0.5], [-0.5]], 4)[: self.classes].reshape(-1, 4, *point)
            bias = np.reshape([0, -4, -4][: self.classes], (-1, *point))
            nodes = [node("Conv", ["x", "first"], ["hidden"])]
        else:
            first, second, bias, layer = self._basis, 2 * self._codes.T, 0.0, "MatMul"
            if self.task == "regression":  # evidence is the value, and then nu, alpha and beta
                second = second[:, :1] * ([0.25, 0, 0, 0] if evidential else 0.25)
                bias = [0, 1, 2, 0.1] if evidential else 0.0
            nodes = [node("Flatten", ["x"], ["flat"]), node(layer, ["flat", "first"], ["hidden"])]
        second = second * np.random.default_rng(seed).normal(1, 0.1, second.shape)
        weights = {"first": first, "second": second, "bias": bias}
        constants = {name: np.asarray(values, np.float32) for name, values in weights.items()}
        hidden, last = "hidden", "second"
        if self.method == "mc_dropout":
            constants |= {"rate": np.float32(0.1), "training": True}
            nodes.append(node("Dropout", [hidden, "rate", "training"], [hidden := "thinned"]))
        elif self.method == "bayesian":
            nodes.append(node("RandomNormalLike", [last], ["noise"], scale=0.02))
            nodes.append(node("Add", [last, "noise"], [last := "drawn"]))
        ending = "Softplus" if evidential and self.task == "classification" else "Identity"
        nodes += [
            node(layer, [hidden, last], ["product"]),
            node("Add", ["product", "bias"], ["sum"]),
            node(ending, ["sum"], ["y"]),
        ]
        return nodes, constants


def boxes(shape, classes, random):
    """A mask with a box for each structure."""
    mask = np.zeros(shape, np.uint8)
    for number in range(1, classes):
        starts = [random.integers(side // 2) for side in shape]
        mask[*(slice(at, at + side // 3) for at, side in zip(starts, shape, strict=True))] = number
    return mask
