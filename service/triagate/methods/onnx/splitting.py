"""Cutting a graph where its passes first differ, and feeding its randomness from outside.

Left in place, Dropout would be deleted by ONNX Runtime's optimiser, and every pass would agree.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper

from triagate.arrays import Floats
from triagate.methods.layout import Layout
from triagate.methods.onnx.batching import Measured, whole_layouts
from triagate.methods.onnx.graph import Graph, attribute, declare, sources
from triagate.methods.onnx.randomness import Site
from triagate.runtime.plan import Noise


@dataclass(frozen=True)
class Half:
    graph: Graph
    inputs: list[ValueInfoProto]
    outputs: list[str]


@dataclass(frozen=True)
class Halves:
    trunk: Half
    head: Half | None
    noise: list[Noise]


def split(
    graph: Graph,
    outputs: list[str],
    sites: dict[str, Site],
    case: Floats,
    measure: Callable[[Graph, list[str], Floats], Measured],
) -> Halves:
    border = _border(graph, outputs, sites) if sites else outputs
    shared = [name for name, site in sites.items() if site.shared]
    measured = measure(graph, [name for name in (*border, *sites) if name not in shared], case)
    measured |= whole_layouts(graph, shared, case)

    first = graph.copy()
    _size(first, "input", 0, name="rows")
    state = [
        first.add("Reshape", name, [measured[name][0].outer, -1, 1, measured[name][0].inner])
        for name in border
    ]
    trunk = Half(first, [declare("input", np.float32, ["cases", *case.shape])], state)
    if not sites:
        return Halves(trunk, None, [])

    head, inputs, noises = graph.copy(), [], []
    for n, name in enumerate(border):
        layout, dtype = measured[name]
        inputs.append(declare(f"state{n}", dtype, [layout.outer, "cases", 1, layout.inner]))
        head.add("Reshape", head.add("Expand", f"state{n}", "grid"), layout.shape, name=name)
    for n, (name, site) in enumerate(sites.items()):
        node, (layout, dtype), fed = graph.makers[name], measured[name], f"noise{n}"
        if site.kind == "keep":
            source = node.input[0]
            compact = f"state{border.index(source)}" if source in border else None
            _mask(head, node, layout, dtype, fed, site.drop, compact)
        else:
            spread = fed if site.shared else head.add("Expand", fed, "grid")
            _sample(head, node, dtype, head.add("Reshape", spread, layout.shape))
        shape: list[int | str] = [layout.outer, 1, 1 if site.shared else "draws", layout.inner]
        inputs.append(declare(fed, np.bool_ if site.kind == "keep" else np.float32, shape))
        noises.append(Noise(outer=layout.outer, inner=layout.inner, **vars(site)))
    _count_rows(head, noises)
    return Halves(trunk, Half(head, inputs, outputs), noises)


def _border(graph: Graph, outputs: list[str], sites: dict[str, Site]) -> list[str]:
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


def _count_rows(head: Graph, noises: list[Noise]) -> None:
    """Add `rows` and `grid`, [1, cases, draws, 1]. As inputs they would rule out CUDA graphs."""
    by_draw = [f"noise{n}" for n, noise in enumerate(noises) if not noise.shared]
    cases = _size(head, "state0", 1)
    draws: str | list[int] = _size(head, by_draw[0], 2) if by_draw else [1]
    head.add("Mul", cases, draws, name="rows")
    head.add("Concat", [1], cases, draws, [1], axis=0, name="grid")


def _size(graph: Graph, tensor: str, axis: int, name: str = "") -> str:
    return graph.add("Gather", graph.add("Shape", tensor), [axis], name=name)


def _mask(
    head: Graph,
    node: NodeProto,
    layout: Layout,
    dtype: np.dtype[np.generic],
    fed: str,
    drop: float,
    compact: str | None,
) -> None:
    mask = head.add("Cast", fed, to=helper.np_dtype_to_tensor_dtype(dtype))
    mask = head.add("Mul", mask, np.array(1 / (1 - drop), dtype=dtype))
    by_draw = compact or head.add(
        "Reshape", node.input[0], head.add("Mul", "grid", [layout.outer, 1, 1, layout.inner])
    )
    head.add("Reshape", head.add("Mul", by_draw, mask), layout.shape, name=node.output[0])


def _sample(head: Graph, node: NodeProto, dtype: np.dtype[np.generic], values: str) -> None:
    if node.op_type == "Bernoulli":
        values = head.add("Less", values, head.add("Cast", node.input[0], to=TensorProto.FLOAT))
    else:
        offset = attribute(node, "low", attribute(node, "mean", 0.0))
        is_uniform = "Uniform" in node.op_type
        scale = attribute(node, "high", 1.0) - offset if is_uniform else attribute(node, "scale", 1)
        values = head.add("Mul", values, np.array(scale, dtype=np.float32))
        values = head.add("Add", values, np.array(offset, dtype=np.float32))
    head.add("Cast", values, to=helper.np_dtype_to_tensor_dtype(dtype), name=node.output[0])
