"""Finding the last hidden features: what the last layer with weights reads."""

import math
from collections.abc import Sequence

from onnx import NodeProto

from triagate.methods.onnx.graph import Graph, sources
from triagate.methods.onnx.randomness import is_coin_mask

_LINEAR = ("Gemm", "MatMul")
_CONVOLUTION = ("Conv", "ConvTranspose")
LAYERS = _LINEAR + _CONVOLUTION


def last_layer(graph: Graph, output: str, inputs: Sequence[str] = ("input",)) -> NodeProto | None:
    varying = graph.downstream(inputs, [output])
    for node in reversed(graph.nodes([output])):
        weighted = node.op_type in LAYERS
        if weighted and [name in varying for name in sources(node)[:2]] == [True, False]:
            return node
    return None


def hidden_tensor(graph: Graph, output: str) -> tuple[str, int]:
    """The tensor, taken before any dropout on it, and its axis that runs over features."""
    layer = last_layer(graph, output)
    if layer is None:
        return output, -1
    name = layer.input[0]
    while name in graph.makers and _passes_on(graph, graph.makers[name]):
        name = graph.makers[name].input[0]
    return name, 1 if layer.op_type in _CONVOLUTION else -1


def _passes_on(graph: Graph, node: NodeProto) -> bool:
    """Dropout of any kind, or the square that a locally reparameterised layer takes."""
    if node.op_type == "Mul":
        factor = graph.makers.get(node.input[1])
        return node.input[0] == node.input[1] or bool(factor and is_coin_mask(graph, factor))
    return node.op_type in ("Dropout", "Identity", "Pow")


def pooled(graph: Graph, name: str, shape: list[int], axis: int, rows: int) -> str:
    """Add the mean over positions or tokens of a tensor that has `shape` at batch size `rows`."""
    width = shape[axis]
    positions = math.prod(shape) // (width * rows)
    if positions > 1 and axis == 1:
        name = graph.add("GlobalAveragePool", name)
    elif positions > 1:
        tokens = graph.add("Reshape", name, [-1, positions, width])
        name = graph.add("GlobalAveragePool", graph.add("Transpose", tokens, perm=[0, 2, 1]))
    return graph.add("Reshape", name, [-1, width if positions else 1])
