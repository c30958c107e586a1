"""Finding a graph's randomness, and switching off what the method does not sample."""

from dataclasses import dataclass

from onnx import NodeProto

from triagate.errors import SetupError
from triagate.methods.onnx.graph import Graph, attribute, nested
from triagate.runtime.plan import NoiseKind, Sampling

_UNIFORM = ("RandomUniform", "RandomUniformLike")
RANDOM_OPS = (*_UNIFORM, "RandomNormal", "RandomNormalLike", "Bernoulli", "Multinomial")


@dataclass(frozen=True)
class Site:
    """A random tensor."""

    kind: NoiseKind
    drop: float = 0.0
    shared: bool = False


def random_sites(graph: Graph, output: str, sampling: Sampling, file: str) -> dict[str, Site]:
    """In the order of the file, which is the order in which torch would draw them."""
    nodes = graph.nodes([output])
    if any(inner.op_type in ("Dropout", *RANDOM_OPS) for node in nodes for inner in nested(node)):
        raise SetupError(f"{file} has dropout inside a loop or branch, which cannot be fixed.")
    if sampling != "dropout":
        for node in filter(lambda node: is_coin_mask(graph, node), nodes):
            graph.add("Div", node.input[1], node.input[1], name=node.output[0])

    needed = {node.output[0] for node in graph.nodes([output])}
    varying = graph.downstream(["input"], [output])
    sites = {}
    for name, node in list(graph.makers.items()):
        if name not in needed:
            continue
        if node.op_type == "Dropout":
            if sampling == "dropout" and (drop := _rate(graph, node, varying, file)) > 0:
                sites[name] = Site("keep", drop)
            else:
                graph.add("Identity", node.input[0], name=name)
        elif node.op_type == "Multinomial" or (node.op_type in RANDOM_OPS and sampling == "none"):
            method = "bayesian" if "Normal" in node.op_type else "mc_dropout"
            raise SetupError(
                f"{file} draws random numbers ({node.op_type}), so its answers would not repeat. "
                "Export it after model.eval()"
                + (f', or use method = "{method}".' if sampling == "none" else ".")
            )
        elif node.op_type in RANDOM_OPS:
            kind: NoiseKind = "normal" if "Normal" in node.op_type else "uniform"
            sites[name] = Site(kind, shared=name not in varying)
    return sites


def is_coin_mask(graph: Graph, node: NodeProto) -> bool:
    """How torch exports channel dropout and stochastic depth: Bernoulli(keep) / keep."""
    if node.op_type != "Div":
        return False
    maker = graph.makers.get(node.input[0])
    while maker is not None and maker.op_type in ("Cast", "CastLike"):
        maker = graph.makers.get(maker.input[0])
    if maker is not None and maker.op_type == "Less":
        maker = graph.makers.get(maker.input[0])
        return maker is not None and maker.op_type in _UNIFORM
    return maker is not None and maker.op_type == "Bernoulli"


def insert_dropout(
    graph: Graph, layer: NodeProto | None, rate: float, file: str
) -> dict[str, Site]:
    """The new site. Like any other, it gets its mask when the graph is split."""
    if layer is None:
        raise SetupError(f"{file} has no linear or convolutional layer for insert_dropout.")
    thinned = graph.add("Identity", layer.input[0])
    edited = NodeProto()
    edited.CopyFrom(layer)
    edited.input[0] = thinned
    graph.makers[layer.output[0]] = edited
    return {thinned: Site("keep", rate)}


def _rate(graph: Graph, node: NodeProto, varying: set[str], file: str) -> float:
    if not any(node.input[1:2]):
        rate = attribute(node, "ratio", 0.5)
    elif node.input[1] in varying:
        raise SetupError(f"{file} has dropout whose rate depends on the input.")
    else:
        rate = graph.evaluate([node.input[1]], {})[node.input[1]].item()
    if rate >= 1:
        raise SetupError(f"{file} has dropout with a rate of {rate}, which drops everything.")
    return float(rate)
