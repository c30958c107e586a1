"""Where the batch lies in each tensor, and freeing a graph from a fixed batch size."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from triagate.arrays import Array
from triagate.methods.onnx.graph import Graph


class NotBatchable(Exception):
    """The graph must run one case and one pass at a time."""


@dataclass(frozen=True)
class Layout:
    """A tensor as outer x batch x inner in memory. `shape` has -1 on the axis with the batch."""

    shape: list[int]
    outer: int
    inner: int
    dtype: np.dtype[np.generic]


def run_at(graph: Graph, names: Iterable[str], case: Array, batch: int) -> dict[str, Array]:
    feed = {"input": np.stack([case] * batch), "rows": np.array([batch], dtype=np.int64)}
    return graph.evaluate(names, feed)


def whole_layouts(graph: Graph, names: list[str], case: Array) -> dict[str, Layout]:
    """For one case at a time, where a tensor belongs to that case as a whole."""
    values = run_at(graph, names, case, 1)
    return {name: Layout(list(v.shape), 1, v.size, v.dtype) for name, v in values.items()}


def batch_layouts(graph: Graph, names: list[str], case: Array) -> dict[str, Layout]:
    two, three = run_at(graph, names, case, 2), run_at(graph, names, case, 3)
    layouts = {}
    for name, value in two.items():
        shape = list(value.shape)
        grown = np.flatnonzero(np.subtract(three[name].shape, shape))
        if len(grown) != 1 or value.size * 3 != three[name].size * 2:
            raise NotBatchable
        outer = math.prod(shape[: grown[0]])
        shape[grown[0]] = -1
        layouts[name] = Layout(shape, outer, value.size // (2 * outer), value.dtype)
    return layouts


def free_batch(graph: Graph, outputs: list[str], case: Array, batch: int) -> None:
    """Undo the usual way that a fixed batch size gets into a graph: as a Reshape's first size."""
    varying = graph.downstream(["input"], outputs)
    reshapes = [
        node
        for node in graph.nodes(outputs)
        if node.op_type == "Reshape" and node.input[0] in varying and node.input[1] not in varying
    ]
    values = run_at(graph, [node.output[0] for node in reshapes], case, batch)
    for node in reshapes:
        name = node.output[0]
        graph.add("Reshape", node.input[0], [-1, *values[name].shape[1:]], name=name)


def shapes_from_rows(graph: Graph, outputs: list[str], case: Array) -> None:
    """Work out each Shape from `rows`. One taken in the trunk would be wrong in the head."""
    names = [node.output[0] for node in graph.nodes(outputs) if node.op_type in ("Shape", "Size")]
    two, three = run_at(graph, names, case, 2), run_at(graph, names, case, 3)
    for name in names:
        slope = np.asarray(three[name] - two[name])
        base = np.asarray(two[name] - 2 * slope)
        if slope.any():
            rows = graph.add("Reshape", "rows", [1] * slope.ndim)
            graph.add("Add", graph.add("Mul", rows, slope), base, name=name)
        else:
            graph.add("Identity", base, name=name)
