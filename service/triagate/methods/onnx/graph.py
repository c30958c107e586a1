"""An ONNX graph as a map from each tensor to the node that makes it."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from triagate.arrays import Array
from triagate.runtime.device import core_count
from triagate.runtime.replay import Feed, Run
from triagate.runtime.session import Session


@dataclass
class Graph:
    """An edit makes a tensor anew. Whatever no output needs any more is left out on export."""

    makers: dict[str, NodeProto]
    constants: dict[str, TensorProto]
    opsets: list[onnx.OperatorSetIdProto]
    ir_version: int
    added: int = 0

    @classmethod
    def of(cls, model: onnx.ModelProto) -> Graph:
        makers = {name: node for node in model.graph.node for name in node.output if name}
        constants = {tensor.name: tensor for tensor in model.graph.initializer}
        return cls(makers, constants, list(model.opset_import), max(model.ir_version, 4))

    def copy(self) -> Graph:
        return replace(self, makers=dict(self.makers), constants=dict(self.constants))

    def add(self, op: str, *inputs: str | Array | list[int], name: str = "", **options: Any) -> str:
        """Add a node and return its output. Arrays and lists among `inputs` become constants."""
        names = [item if isinstance(item, str) else self._constant(item) for item in inputs]
        name = name or self._new_name()
        self.makers[name] = helper.make_node(op, names, [name], **options)
        return name

    def nodes(self, outputs: Iterable[str]) -> list[NodeProto]:
        """Those that `outputs` need, each after its inputs."""
        order: list[NodeProto] = []
        seen: set[str] = set()
        stack = [(name, False) for name in outputs]
        while stack:
            name, ready = stack.pop()
            if ready:
                order.append(self.makers[name])
            elif name in self.makers and name not in seen:
                seen.update(self.makers[name].output)
                stack.append((name, True))
                stack += [(source, False) for source in sources(self.makers[name])]
        return order

    def downstream(self, of: Collection[str], outputs: Iterable[str]) -> set[str]:
        """`of`, and every tensor that depends on one of them."""
        reached = set(of)
        for node in self.nodes(outputs):
            if reached.intersection(sources(node)):
                reached.update(node.output)
        return reached

    def lone_reader(self, name: str, outputs: Collection[str]) -> NodeProto | None:
        readers = [node for node in self.nodes(outputs) if name in sources(node)]
        return readers[0] if len(readers) == 1 and name not in outputs else None

    def export(self, inputs: Sequence[ValueInfoProto], outputs: Sequence[str]) -> bytes:
        """A constant that is named among `inputs` is left out."""
        nodes = self.nodes(outputs)
        used = dict.fromkeys(name for node in nodes for name in sources(node))
        given = {value.name for value in inputs}
        graph = helper.make_graph(
            nodes,
            "triagate",
            [value for value in inputs if value.name in used],
            [helper.make_empty_tensor_value_info(name) for name in outputs],
        )
        model = helper.make_model(graph, opset_imports=self.opsets, ir_version=self.ir_version)
        model.graph.initializer.extend(
            self.constants[name] for name in used if name in self.constants and name not in given
        )
        content: bytes = model.SerializeToString()
        return content

    def runner(self, inputs: Sequence[ValueInfoProto], outputs: Sequence[str]) -> Run:
        """For a few runs. The weights are fed, since packing them takes longer than a run."""
        used = {name for node in self.nodes(outputs) for name in sources(node)}
        weights = {
            name: numpy_helper.to_array(tensor)
            for name, tensor in self.constants.items()
            if name in used and tensor.data_type == TensorProto.FLOAT and len(tensor.dims) > 1
        }
        session = Session(
            self.export([*inputs, *declare_all(weights)], outputs), "cpu", core_count()
        )
        return lambda feed: session.run({**feed, **weights})

    def evaluate(self, names: Iterable[str], feed: Feed) -> dict[str, Array]:
        names = list(dict.fromkeys(names))
        if not names:
            return {}
        graph = self.copy()
        run = graph.runner(declare_all(feed), [graph.add("Identity", name) for name in names])
        return dict(zip(names, run(feed), strict=True))

    def _constant(self, values: Array | list[int]) -> str:
        name = self._new_name()
        array = np.array(values, dtype=np.int64) if isinstance(values, list) else values
        self.constants[name] = numpy_helper.from_array(array, name)
        return name

    def _new_name(self) -> str:
        self.added += 1
        return f"triagate/{self.added}"


def declare(name: str, dtype: Any, shape: Sequence[int | str]) -> ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element, shape)


def declare_all(feed: Feed) -> list[ValueInfoProto]:
    return [declare(name, array.dtype, array.shape) for name, array in feed.items()]


def attribute(node: NodeProto, name: str, default: Any = None) -> Any:
    found = (helper.get_attribute_value(item) for item in node.attribute if item.name == name)
    return next(found, default)


def options(node: NodeProto) -> dict[str, Any]:
    return {item.name: helper.get_attribute_value(item) for item in node.attribute}


def nested(node: NodeProto) -> Iterator[NodeProto]:
    """The nodes in the branches and bodies of an If, Loop or Scan."""
    for item in node.attribute:
        for inner in item.g.node:
            yield inner
            yield from nested(inner)


def sources(node: NodeProto) -> list[str]:
    """The tensors that a node reads, inside its branches too."""
    return [name for part in (node, *nested(node)) for name in part.input if name]
