"""Convolutions factorised into thinner ones."""

import numpy as np
import onnx
import pytest
from onnx.helper import make_node

from tests.support import write_model
from triagate.methods.onnx import thinning
from triagate.methods.onnx.factors import Moments, factorise
from triagate.methods.onnx.graph import Graph

RANDOM = np.random.default_rng(0)
IMAGES = RANDOM.normal(size=(32, 1, 12, 12)).astype(np.float32)
NEW_IMAGES = RANDOM.normal(size=(16, 1, 12, 12)).astype(np.float32)


def two_layers(tmp_path, first, **options):
    """The first is pointwise or not, so the second reads few directions or many."""
    shapes = {"a": (64, 1, first, first), "b": (64, 64, 3, 3), "bias": (64,)}
    constants = {name: RANDOM.normal(0, 0.3, shape).astype("f") for name, shape in shapes.items()}
    nodes = [
        make_node("Conv", ["x", "a"], ["1"], auto_pad="SAME_UPPER"),
        make_node("Relu", ["1"], ["2"]),
        make_node("Conv", ["2", "b", "bias"], ["y"], **options),
    ]
    write_model(tmp_path / "model.onnx", nodes, constants)
    return Graph.of(onnx.load(tmp_path / "model.onnx")), constants["b"]


def moved(graph, thinned):
    whole, thin = (each.evaluate(["y"], {"x": NEW_IMAGES})["y"] for each in (graph, thinned))
    return np.sqrt(np.square(thin - whole).mean() / whole.var(axis=0).mean())


def thinned(graph, error):
    layers = [node for node in graph.nodes(["y"]) if node.op_type == "Conv"]
    feeds = [{"x": part} for part in np.split(IMAGES, 8)]
    return thinning.Thinning(graph, ["y"], layers, feeds, lambda arrays: arrays[0]).within(error)


@pytest.mark.parametrize(
    "options", [{}, {"pads": [1] * 4}, {"pads": [0, 1, 2, 1], "strides": [2, 1]}]
)
def test_factors_keep_what_a_layer_does_to_its_real_inputs(tmp_path, options):
    graph, weights = two_layers(tmp_path, 1, **options)
    moments = Moments(weights)
    moments.add(graph.evaluate(["2"], {"x": IMAGES})["2"], 2000)
    copy = graph.copy()
    factorise(graph.makers["y"], weights, moments, RANDOM.uniform(1, 9, 64)).apply(copy, 16)
    assert len(copy.nodes(["y"])) == 4
    assert moved(graph, copy) < 0.01


def test_the_rank_is_too_low_to_spell_out_the_places_seen(tmp_path):
    graph, weights = two_layers(tmp_path, 1)
    moments = Moments(weights)
    moments.add(graph.evaluate(["2"], {"x": IMAGES})["2"], 70)
    assert factorise(graph.makers["y"], weights, moments, np.ones(64)).ranks.max() == 32


def test_a_network_is_thinned_only_as_far_as_the_error_allows(tmp_path, monkeypatch):
    graph, _ = two_layers(tmp_path, 7, pads=[1] * 4)
    assert thinned(graph, 0.6) is None  # it is too small to gain
    monkeypatch.setattr(thinning, "_LEAST_WORK", 0)
    assert thinned(graph, 0.01) is None
    assert 0.4 < moved(graph, thinned(graph, 0.6)) < 0.65


@pytest.mark.parametrize("options", [{"dilations": [2, 2]}, {"auto_pad": "SAME_UPPER"}])
def test_other_kinds_of_convolution_are_left_whole(tmp_path, monkeypatch, options):
    monkeypatch.setattr(thinning, "_LEAST_WORK", 0)
    assert thinned(two_layers(tmp_path, 1, **options)[0], 0.5) is None
