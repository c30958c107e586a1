"""Rewriting a float32 graph with 8-bit integer operators, whose ranges are fixed at build time.

The operators are written out, where QDQ pairs would leave it to the optimiser whether they run.
Each rewritten tensor keeps its float32 name, now made from its integer twin. A chain of integer
operators reads the twins, so export leaves out the conversions in between.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from triagate.arrays import Array, Floats
from triagate.methods.onnx.graph import Graph, attribute, options, sources
from triagate.methods.onnx.lessons import Lesson, Lessons
from triagate.methods.onnx.ranges import Levels, find_levels, run_each
from triagate.methods.onnx.refitting import Fit, fit, has_few_inputs, places_for
from triagate.methods.onnx.rounding import round_weights
from triagate.runtime.replay import Feed

_CONTRIB = "com.microsoft"
_MOVING = ("MaxPool", "Reshape", "Flatten", "Transpose", "Identity", "Expand")


class _Twin(NamedTuple):
    name: str
    levels: Levels


def integer_layers(graph: Graph, outputs: Sequence[str], spared: str | None) -> list[NodeProto]:
    """Those with fixed float32 weights, but for the one that makes `spared`."""

    def suits(node: NodeProto) -> bool:
        if node.op_type not in ("Conv", "Gemm", "MatMul") or node.output[0] == spared:
            return False
        if not all(name in graph.constants for name in sources(node)[1:]):
            return False
        weights = graph.constants[node.input[1]]
        plain = [attribute(node, name, 1) for name in ("alpha", "beta")] == [1, 1]
        matrix = plain and len(weights.dims) == 2 and not attribute(node, "transA")
        return weights.data_type == TensorProto.FLOAT and (node.op_type == "Conv" or matrix)

    return list(filter(suits, graph.nodes(outputs)))


def to_integers(
    graph: Graph,
    teacher: Graph,
    outputs: Sequence[str],
    layers: list[NodeProto],
    feeds: Sequence[Feed],
) -> Graph:
    """`graph` is `teacher`, or a thinned copy. `feeds` are sample launches, all of one shape."""
    rewriting = _Rewriting(graph, teacher, outputs, layers, feeds)
    for node in graph.nodes(outputs):
        rewriting.rewrite(node)
    return rewriting.graph


class _Rewriting:
    def __init__(
        self,
        graph: Graph,
        teacher: Graph,
        outputs: Sequence[str],
        layers: list[NodeProto],
        feeds: Sequence[Feed],
    ) -> None:
        self.graph, self._outputs = graph.copy(), outputs
        if all(opset.domain != _CONTRIB for opset in graph.opsets):
            self.graph.opsets = [*graph.opsets, helper.make_opsetid(_CONTRIB, 1)]
        nodes = graph.nodes(outputs)
        self._readers: dict[str, list[str | NodeProto]] = {name: [name] for name in outputs}
        for node in nodes:
            for name in sources(node):
                self._readers.setdefault(name, []).append(node)
        self._twins: dict[str, _Twin] = {}

        sums = [node for node in nodes if node.op_type == "Add"]
        names = [self._before(node.input[0])[0] for node in layers]
        names += [self._kept_of(node.output[0]) for node in (*layers, *sums)]
        self._layers = {node.output[0] for node in layers}
        between_factors = self._layers - teacher.makers.keys()
        names = [name for name in dict.fromkeys(names) if name not in between_factors]
        self._levels = find_levels(teacher, names, feeds)
        taught = [node for node in layers if node.output[0] not in between_factors]
        counts = {node.output[0]: places_for(_weights(graph, node)[0].size) for node in taught}
        self._lessons = Lessons(teacher, outputs, counts, feeds)
        # These gain each layer's input, so that no part of the graph is run again and again.
        self._known = [dict(feed) for feed in feeds]

    def rewrite(self, node: NodeProto) -> None:
        name, graph = node.output[0], self.graph
        twins = [self._twins.get(source) for source in node.input]
        if name in self._layers:
            self._layer(node)
        elif not twins or twins[0] is None or len(node.output) > 1:
            return
        elif node.op_type in _MOVING:
            moved = graph.add(node.op_type, twins[0].name, *node.input[1:], **options(node))
            self._define(name, _Twin(moved, twins[0].levels))
        elif self._changes_nothing(node, twins[0].levels):
            self._define(name, twins[0])
        elif node.op_type == "Add" and twins[1] and self._kept_of(name) in self._levels:
            levels = self._levels[self._kept_of(name)]
            terms = (*_operand(twins[0]), *_operand(twins[1]), *levels.inputs)
            self._define(name, _Twin(graph.add("QLinearAdd", *terms, domain=_CONTRIB), levels))
        elif mask := self._mask(node):
            (kept, factor), levels = mask, twins[0].levels
            ones = _Twin(graph.add("Cast", kept, to=TensorProto.UINT8), Levels(1, 0))
            terms = (*_operand(twins[0]), *_operand(ones), *levels.inputs)
            product = graph.add("QLinearMul", *terms, domain=_CONTRIB)
            self._define(name, _Twin(product, Levels(levels.scale * factor, levels.zero)))

    def _changes_nothing(self, node: NodeProto, levels: Levels) -> bool:
        """A ReLU, or a ReLU6, whose work the ends of the range have done."""
        if node.op_type != "Clip":
            return node.op_type == "Relu" and levels.zero == 0
        fixed = filter(None, map(self.graph.constants.get, node.input[1:]))
        bounds = [numpy_helper.to_array(bound).item() for bound in fixed]
        return len(bounds) == 2 and bounds[0] == levels.zero == 0 and 254 * levels.scale < bounds[1]

    def _layer(self, node: NodeProto) -> None:
        name, graph = node.output[0], self.graph
        if (source := self._twin(node.input[0])) is None:
            return
        self._remember(source.name)
        if (lesson := self._lessons.take(name)) is None:
            self._levels |= find_levels(graph, [name], self._known)
        if (levels := self._levels.get(self._kept_of(name))) is None:
            return
        whole, steps, bias = self._fit(node, source, levels, lesson)
        zeros = np.zeros(len(steps), np.int8)
        if node.op_type == "Conv":
            offsets = np.rint(bias / (steps * source.levels.scale)).clip(-(2**30), 2**30)
            inputs = (*_operand(source), whole, steps, zeros, *levels.inputs)
            made = graph.add("QLinearConv", *inputs, offsets.astype(np.int32), **options(node))
            self._define(name, _Twin(made, levels))
        else:
            scale, zero = source.levels.inputs
            terms = (source.name, whole.T, scale, steps, zero, zeros, bias)
            graph.add("MatMulIntegerToFloat", *terms, name=name, domain=_CONTRIB)

    def _fit(self, node: NodeProto, source: _Twin, levels: Levels, lesson: Lesson | None) -> Fit:
        name, trial, weights = node.output[0], self.graph.copy(), _weights(self.graph, node)
        bias = np.zeros(len(weights), np.float32)
        for given in sources(node)[2:]:
            bias += numpy_helper.to_array(trial.constants[given]).ravel()
        # A channel with next to no weights still has a bias, which must fit in 32 bits.
        least = (np.abs(bias) + 255 * levels.scale) / source.levels.scale / 2**28
        if not has_few_inputs(node, weights):  # so that the fit sees the error of rounding
            whole, steps = round_weights(weights.reshape(len(weights), -1), least)
            weights = (whole * steps[:, None]).reshape(weights.shape)
        read = trial.add("DequantizeLinear", *_operand(source))
        if node.op_type == "Conv":
            trial.add("Conv", read, weights, bias, name=name, **options(node))
        else:
            trial.add("Add", trial.add("MatMul", read, weights.T), bias, name=name)
        runs = run_each(trial, [read, name, lesson.goal if lesson else name], self._known)
        return fit(node, weights, bias, least, lesson, runs, len(self._known))

    def _remember(self, name: str) -> None:
        """Work out a tensor for each feed, and forget those that nothing reads any more."""
        rest = self.graph.copy()
        for each in (name, *self._known[0]):
            rest.makers.pop(each, None)
        needed = {each for node in rest.nodes(self._outputs) for each in sources(node)}
        results = run_each(self.graph, [name], self._known)
        self._known = [
            {each: known[each] for each in known if each in needed} | {name: values}
            for known, (values,) in zip(self._known, results, strict=True)
        ]

    def _twin(self, name: str) -> _Twin | None:
        """Made where float32 ends, which is before any masks: there it is once for all passes."""
        first, *between = self._before(name)
        if name not in self._twins and first not in self._twins and first in self._levels:
            levels = self._levels[first]
            self._twins[first] = _Twin(
                self.graph.add("QuantizeLinear", first, *levels.inputs), levels
            )
            for later in between:
                self.rewrite(self.graph.makers[later])
        return self._twins.get(name)

    def _before(self, name: str) -> list[str]:
        """The chain of reshapes and masks that ends in `name`, from the tensor that it reads."""
        node = self.graph.makers.get(name)
        if node and (node.op_type == "Reshape" or self._mask(node)):
            return [*self._before(node.input[0]), name]
        return [name]

    def _kept_of(self, name: str) -> str:
        """The tensor whose range matters: what a lone ReLU or pooling drops may as well clip."""
        reader, *others = self._readers[name]
        if others or isinstance(reader, str) or reader.op_type not in ("Relu", "Clip", "MaxPool"):
            return name
        return self._kept_of(reader.output[0])

    def _mask(self, node: NodeProto) -> tuple[str, float] | None:
        """The flags and the factor, if it is dropout as `splitting` writes it."""
        makers, constants = self.graph.makers, self.graph.constants
        scaled = makers.get(node.input[1]) if node.op_type == "Mul" else None
        cast = makers.get(scaled.input[0]) if scaled and scaled.op_type == "Mul" else None
        if scaled and cast and cast.op_type == "Cast" and cast.input[0].startswith("noise"):
            return cast.input[0], numpy_helper.to_array(constants[scaled.input[1]]).item()
        return None

    def _define(self, name: str, twin: _Twin) -> None:
        self._twins[name] = twin
        self.graph.add("DequantizeLinear", *_operand(twin), name=name)


def _operand(twin: _Twin) -> tuple[str, Array, Array]:
    return twin.name, *twin.levels.inputs


def _weights(graph: Graph, layer: NodeProto) -> Floats:
    """With the output channels first."""
    weights = numpy_helper.to_array(graph.constants[layer.input[1]])
    return weights if layer.op_type == "Conv" or attribute(layer, "transB") else weights.T
