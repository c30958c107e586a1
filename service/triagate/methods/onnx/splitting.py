"""Cutting a graph where its passes first differ, and feeding its randomness from outside.

Left in place, Dropout would be deleted by ONNX Runtime's optimiser, and every pass would agree.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from onnx import NodeProto, helper

from triagate.methods.onnx.batching import Layout
from triagate.methods.onnx.graph import Graph, attribute, declare, sources
from triagate.runtime.plan import Noise

RANDOM_OPS = ("RandomUniform", "RandomUniformLike", "RandomNormal", "RandomNormalLike", "Bernoulli")
_ROWS, _GRID = declare("rows", np.int64, [1]), declare("grid", np.int64, [4])


@dataclass(frozen=True)
class Halves:
    trunk: bytes
    head: bytes | None
    noise: list[Noise]


def split(
    graph: Graph,
    outputs: list[str],
    sites: dict[str, float],
    case_shape: tuple[int, ...],
    measure: Callable[[list[str]], dict[str, Layout]],
) -> Halves:
    """`sites` are the random tensors, each with its drop rate if it is a Dropout's."""
    border = _border(graph, outputs, sites) if sites else outputs
    layouts = measure([*border, *sites])

    trunk = graph.copy()
    state = [
        trunk.add("Reshape", name, [layouts[name].outer, -1, 1, layouts[name].inner])
        for name in border
    ]
    trunk_model = trunk.export([declare("input", np.float32, ["cases", *case_shape]), _ROWS], state)
    if not sites:
        return Halves(trunk_model, None, [])

    head, inputs, noises = graph.copy(), [_ROWS, _GRID], []
    for n, name in enumerate(border):
        layout = layouts[name]
        inputs.append(declare(f"state{n}", layout.dtype, [layout.outer, "cases", 1, layout.inner]))
        head.add("Reshape", head.add("Expand", f"state{n}", "grid"), layout.shape, name=name)
    for n, (name, drop) in enumerate(sites.items()):
        node, layout, fed = graph.makers[name], layouts[name], f"noise{n}"
        if node.op_type == "Dropout":
            source = node.input[0]
            compact = f"state{border.index(source)}" if source in border else None
            _mask(head, node, layout, fed, drop, compact)
            kind = "keep"
        else:
            _sample(head, node, layout, fed)
            kind = "normal" if "Normal" in node.op_type else "uniform"
        dtype = np.bool_ if kind == "keep" else np.float32
        inputs.append(declare(fed, dtype, [layout.outer, 1, "draws", layout.inner]))
        noises.append(Noise(kind=kind, outer=layout.outer, inner=layout.inner, drop=drop))
    return Halves(trunk_model, head.export(inputs, outputs), noises)


def _border(graph: Graph, outputs: list[str], sites: dict[str, float]) -> list[str]:
    """The tensors that are the same in every pass, and that the passes read."""
    noisy = graph.downstream(sites, outputs)
    shared = graph.downstream(["input"], outputs) - noisy
    read = [
        name
        for node in graph.nodes(outputs)
        if noisy.intersection(node.output)
        for name in sources(node)
    ]
    return [name for name in dict.fromkeys([*read, *outputs]) if name in shared]


def _mask(
    head: Graph, node: NodeProto, layout: Layout, fed: str, drop: float, compact: str | None
) -> None:
    mask = head.add("Cast", fed, to=helper.np_dtype_to_tensor_dtype(layout.dtype))
    mask = head.add("Mul", mask, np.array(1 / (1 - drop), dtype=layout.dtype))
    by_draw = compact or head.add(
        "Reshape", node.input[0], head.add("Mul", "grid", [layout.outer, 1, 1, layout.inner])
    )
    head.add("Reshape", head.add("Mul", by_draw, mask), layout.shape, name=node.output[0])


def _sample(head: Graph, node: NodeProto, layout: Layout, fed: str) -> None:
    values = head.add("Reshape", head.add("Expand", fed, "grid"), layout.shape)
    if node.op_type == "Bernoulli":
        values = head.add("Less", values, head.add("Cast", node.input[0], to=1))
    else:
        offset = attribute(node, "low", attribute(node, "mean", 0.0))
        is_uniform = "Uniform" in node.op_type
        scale = attribute(node, "high", 1.0) - offset if is_uniform else attribute(node, "scale", 1)
        values = head.add("Mul", values, np.array(scale, dtype=np.float32))
        values = head.add("Add", values, np.array(offset, dtype=np.float32))
    head.add("Cast", values, to=helper.np_dtype_to_tensor_dtype(layout.dtype), name=node.output[0])
