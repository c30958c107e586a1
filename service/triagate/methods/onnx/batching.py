"""Measuring a graph's tensors, and freeing it from a fixed batch size."""

from collections.abc import Iterable

import numpy as np

from triagate.arrays import Array
from triagate.methods.layout import Layout, batch_layout, whole_layout
from triagate.methods.onnx.graph import Graph

Measured = dict[str, tuple[Layout, np.dtype[np.generic]]]


def run_at(graph: Graph, names: Iterable[str], case: Array, batch: int) -> dict[str, Array]:
    feed = {"input": np.stack([case] * batch), "rows": np.array([batch], dtype=np.int64)}
    return graph.evaluate(names, feed)


def shapes_at(graph: Graph, names: Iterable[str], case: Array, batch: int) -> dict[str, list[int]]:
    """No tensor is kept, and ONNX Runtime works out most shapes without running the model."""
    graph = graph.copy()
    shapes = {name: graph.add("Shape", name) for name in names}
    values = run_at(graph, shapes.values(), case, batch)
    return {name: values[shape].tolist() for name, shape in shapes.items()}


def whole_layouts(graph: Graph, names: list[str], case: Array) -> Measured:
    values = run_at(graph, names, case, 1)
    return {name: (whole_layout(value.shape), value.dtype) for name, value in values.items()}


def batch_layouts(graph: Graph, names: list[str], case: Array) -> Measured:
    two, three = run_at(graph, names, case, 2), shapes_at(graph, names, case, 3)
    return {name: (batch_layout(v.shape, three[name]), v.dtype) for name, v in two.items()}


def free_batch(graph: Graph, outputs: list[str], case: Array, batch: int) -> None:
    """Undo the usual way that a fixed batch size gets into a graph: as a Reshape's first size."""
    varying = graph.downstream(["input"], outputs)
    reshapes = [
        node
        for node in graph.nodes(outputs)
        if node.op_type == "Reshape" and node.input[0] in varying and node.input[1] not in varying
    ]
    shapes = shapes_at(graph, [node.output[0] for node in reshapes], case, batch)
    for node in reshapes:
        name = node.output[0]
        graph.add("Reshape", node.input[0], [-1, *shapes[name][1:]], name=name)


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
