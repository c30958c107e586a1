"""Integer layers that make up for the errors of those before them."""

import numpy as np
import onnx
import pytest
from onnx.helper import make_node

from tests.support import write_model
from triagate.methods.onnx import refitting
from triagate.methods.onnx.graph import Graph
from triagate.methods.onnx.integers import to_integers
from triagate.methods.onnx.places import made_at, read_at, some_places


def graph_of(path, nodes, constants):
    write_model(path, nodes, {name: each.astype("f") for name, each in constants.items()})
    return Graph.of(onnx.load(path))


@pytest.mark.parametrize("seed", range(12))
def test_the_rows_read_give_the_rows_made(tmp_path, seed):
    random = np.random.default_rng(seed)
    axes = seed % 3 + 1
    weights = random.normal(size=(5, 3, *random.integers(1, 4, axes)))
    strides, pads = random.integers(1, 3, axes), random.integers(0, 3, 2 * axes)
    layer = make_node("Conv", ["x", "w"], ["y"], strides=strides.tolist(), pads=pads.tolist())
    read = random.normal(size=(2, 3, *random.integers(4, 8, axes))).astype("f")
    made = graph_of(tmp_path / "m", [layer], {"w": weights}).evaluate(["y"], {"x": read})["y"]
    places = some_places(layer, made, 20, random)
    products = read_at(layer, weights.shape[2:], read, places) @ weights.reshape(5, -1).T
    np.testing.assert_allclose(products, made_at(layer, made, places), atol=1e-4)


@pytest.mark.parametrize("most_inputs", [1200, 0])
def test_a_network_whose_signal_has_shrunk_is_brought_back(tmp_path, monkeypatch, most_inputs):
    monkeypatch.setattr(refitting, "_MOST_INPUTS", most_inputs)
    random = np.random.default_rng(0)
    weights = {"a": random.normal(size=(8, 1, 3, 3)), "b": random.normal(0, 0.2, (8, 8, 3, 3))}
    weights["bias"] = np.full(8, -1)
    nodes = [
        make_node("Conv", ["x", "a", "bias"], ["1"], pads=[1] * 4),
        make_node("Relu", ["1"], ["2"]),
        make_node("Conv", ["2", "b", "bias"], ["3"], pads=[1] * 4),
        make_node("Add", ["3", "2"], ["4"]),
        make_node("Relu", ["4"], ["y"]),
    ]
    teacher = graph_of(tmp_path / "teacher", nodes, weights)
    shrunk = graph_of(tmp_path / "shrunk", nodes, weights | {k: 0.7 * weights[k] for k in "ab"})
    *feeds, new = ({"x": part} for part in random.normal(size=(9, 8, 1, 12, 12)).astype("f"))

    def error(graph, fitted=True):
        if fitted:
            graph = to_integers(graph, teacher, ["y"], [graph.makers[n] for n in "13"], feeds)
        right, ours = (each.evaluate(["y"], new)["y"] for each in (teacher, graph))
        return (ours - right).std() / right.std()

    assert error(shrunk, fitted=False) > 0.4
    assert error(shrunk) < 1.2 * error(teacher) < 0.07
