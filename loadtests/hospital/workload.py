"""The models and inputs of the load. They are synthetic, so that it runs in any clone."""

import io
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper
from PIL import Image

from tests.support import CLASSES, bars, dicom, encode, write_project
from triagate.library import build

_WIDTH, _LAYERS = 1024, 24


class Input(NamedTuple):
    pixels: np.ndarray
    content: bytes


@cache
def inputs(large_share, count=1000):
    """Distinct PNG files."""
    images, random = bars(count, seed=1)[0], np.random.default_rng(0)
    images = [_large(image, random) if random.random() < large_share else image for image in images]
    return [Input(image, encode(image, compress_level=1)) for image in images]


def _large(image, random):
    """144 px, and noisy, so that even compressed it is too large to be stored with its case."""
    enlarged = image.repeat(12, 0).repeat(12, 1)
    return (enlarged + random.integers(-16, 17, enlarged.shape)).clip(0, 255).astype(np.uint8)


def read_label(png):
    """The brightest third, as a reader would say. Wrong verdicts would have the model paused."""
    thirds = np.array_split(np.asarray(Image.open(io.BytesIO(png))), 3, axis=1)
    return CLASSES[np.argmax([third.mean() for third in thirds])]


def corrupt_files():
    pixels = inputs(1.0, 10)[0].pixels
    png, random = encode(pixels), np.random.default_rng(0)
    halves = [whole[: len(whole) // 2] for whole in (png, encode(pixels, "JPEG"), dicom(pixels))]
    return [*halves, png[:60] + random.bytes(40) + png[100:], random.bytes(2000)]


class Models:
    """Bundles of the tests' model, each built when it is first needed."""

    def __init__(self, folder):
        self._folder = folder

    @cached_property
    def light(self):
        return self._build("light")

    @cached_property
    def successor(self):
        """Another version of `light`."""
        return self._build("successor", gain=3.0)

    @cached_property
    def heavy(self):
        """20 passes of 25 million multiplications: a GFLOP a case, as in a small real network."""
        return self._build("heavy", _add_layers, count=200)

    def _build(self, name, edit=None, **options):
        audited = "audit_rate = 0.0", "audit_rate = 0.05"
        toml, data = write_project(self._folder / name, audited, **options)
        if edit:
            edit(toml.with_name("bars.onnx"))
        return build(toml, data, toml.with_name("bundle"), exact=True, device="cpu")


def _add_layers(path):
    """Dense layers after the dropout, whose rotations cancel: the answers stay as they were."""
    model, random = onnx.load(path), np.random.default_rng(0)
    turn = np.linalg.qr(random.normal(size=(_WIDTH, _WIDTH)))[0].astype(np.float32)
    widen = np.eye(48, _WIDTH, dtype=np.float32)
    weights = {"widen": widen, "turn": turn, "back": turn.T.copy(), "narrow": widen.T.copy()}
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in weights.items())
    *before, last, ending = model.graph.node
    layers, value = [], last.input[0]
    for number, name in enumerate(["widen", *["turn", "back"] * (_LAYERS // 2), "narrow"]):
        layers.append(helper.make_node("MatMul", [value, name], [value := f"layer{number}"]))
    last.input[0] = value
    nodes = [*before, *layers, last, ending]
    graph = model.graph
    model.graph.CopyFrom(
        helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer)
    )
    onnx.save(model, path)
