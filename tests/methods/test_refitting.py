"""Integer layers that make up for the errors of those before them."""

import numpy as np
import onnx
import pytest
from onnx.helper import make_node

from tests.support import write_model
from triagate.methods.onnx import lessons, refitting
from triagate.methods.onnx.graph import Graph
from triagate.methods.onnx.integers import to_integers
from triagate.methods.onnx.places import made_at, read_at, some_places
from triagate.methods.onnx.views import views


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


@pytest.mark.parametrize(("inputs", "held"), [(1200, 2**26), (0, 2**26), (1200, 1)])
def test_a_network_whose_signal_has_shrunk_is_brought_back(tmp_path, monkeypatch, inputs, held):
    monkeypatch.setattr(refitting, "_MOST_INPUTS", inputs)
    monkeypatch.setattr(lessons, "_HELD_VALUES", held)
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


def test_a_layer_may_be_smaller_than_the_sum_that_it_joins(tmp_path):
    random = np.random.default_rng(0)
    nodes = [
        make_node("GlobalAveragePool", ["x"], ["1"]),
        make_node("Conv", ["1", "w"], ["2"]),
        make_node("Add", ["x", "2"], ["y"]),
    ]
    graph = graph_of(tmp_path / "m", nodes, {"w": random.normal(0, 5, (4, 4, 1, 1))})
    *feeds, new = ({"x": part} for part in random.normal(size=(17, 8, 4, 6, 6)).astype("f"))
    fitted = to_integers(graph, graph, ["y"], [graph.makers["2"]], feeds)
    right, ours = (each.evaluate(["y"], new)["y"] for each in (graph, fitted))
    assert 0 < (ours - right).std() < 0.05 * right.std()


@pytest.mark.parametrize(
    ("shape", "means", "count"),
    [((6, 8), np.zeros(8), 256), ((6, 8), 100 * np.arange(8), 0), ((8,), np.zeros(8), 0)],
)
def test_only_inputs_that_bear_moving_are_moved(tmp_path, shape, means, count):
    """A table would be counted four times, and a column's measurement would become another's."""
    nodes = [make_node("Sub", ["x", "means"], ["1"]), make_node("MatMul", ["1", "w"], ["y"])]
    graph = graph_of(tmp_path / "m", nodes, {"means": means, "w": np.ones((8, 3))})
    graph.add("Identity", "input", name="x")
    cases = (np.random.default_rng(0).normal(size=(64, *shape)) + means).astype("f")
    feeds = views(graph, [graph.makers["y"]], cases, width=48, batched=True)
    assert sum(len(feed["input"]) for feed in feeds) == count
