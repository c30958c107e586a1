"""An INT8 copy of a compiled member, calibrated on sample cases."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import NodeProto, ValueInfoProto, version_converter

from triagate.arrays import Array, Floats
from triagate.methods.onnx.features import last_layer
from triagate.methods.onnx.graph import Graph
from triagate.methods.onnx.integers import integer_layers, to_integers
from triagate.methods.onnx.thinning import Thinning
from triagate.methods.onnx.views import views
from triagate.runtime.noise import drawn
from triagate.runtime.plan import OnnxPlan
from triagate.runtime.replay import Feed
from triagate.runtime.session import Session

_LAUNCH_VALUES = 2**17
_LEAST_OPSET = 12  # in which MaxPool takes integers


def quantise_member(
    plan: OnnxPlan, folder: Path, cases: Floats, errors: Sequence[float] = ()
) -> list[OnnxPlan]:
    """The whole member, and then for each of `errors` one whose trunk is thinned that far.

    A half with no layer to quantise stays the file that it is, and a trunk that thinning would not
    help stays whole. The model's last layer stays in float32: it is cheap, and its errors reach
    the answer.
    """
    width = max(plan.trunk_width, plan.head_width)
    size = int(np.clip(_LAUNCH_VALUES // width, 1, min(8, len(cases)))) if plan.batched else 1
    starts = range(0, len(cases) - size + 1, size)
    feeds: list[Feed] = [{"input": cases[start : start + size]} for start in starts]
    trunk = _Half(folder / plan.trunk, feeds, last=plan.head is None)
    trunk.feeds = views(trunk.graph, trunk.layers(trunk.graph), cases, width, plan.batched) or feeds
    whole = plan.model_copy(update={"trunk": trunk.write("int8", trunk.graph)})
    if plan.head:
        states = map(Session(folder / whole.trunk).run, trunk.feeds)
        head_feeds = [_head_feed(plan, state, draw) for draw, state in enumerate(states)]
        head = _Half(folder / plan.head, head_feeds, last=True)
        whole = whole.model_copy(update={"head": head.write("int8", head.graph)})
    if not errors:
        return [whole]
    run_head = plan.head and Session(folder / plan.head).run

    def finish(state: list[Array]) -> Floats:
        output, *_ = run_head(_head_feed(plan, state, 0)) if run_head else state
        return output.reshape(size, -1)

    layers, forms = trunk.layers(trunk.graph), [whole]
    thinning = Thinning(trunk.graph, trunk.outputs, layers, feeds, finish)
    for n, graph in enumerate(map(thinning.within, errors), start=1):
        file = trunk.write(f"thin{n}-int8", graph) if graph else whole.trunk
        forms.append(whole.model_copy(update={"trunk": file}))
    return forms


def _head_feed(plan: OnnxPlan, state: list[Array], draw: int) -> Feed:
    return {f"state{n}": array for n, array in enumerate(state)} | {
        f"noise{n}": drawn(noise, f"ranges/{n}", draw)[:, None, None]
        for n, noise in enumerate(plan.noise)
    }


class _Half:
    """A trunk or a head."""

    def __init__(self, path: Path, feeds: Sequence[Feed], last: bool) -> None:
        self._path, self.feeds = path, feeds
        self.graph, self._inputs, self.outputs = _simplified(path)
        final = last_layer(self.graph, self.outputs[0], list(feeds[0])) if last else None
        self._spared = final.output[0] if final else None

    def layers(self, graph: Graph) -> list[NodeProto]:
        return integer_layers(graph, self.outputs, self._spared)

    def write(self, suffix: str, graph: Graph) -> str:
        """The name of the file that holds `graph` in integers."""
        if not (layers := self.layers(graph)):
            return self._path.name
        copy = self._path.with_stem(f"{self._path.stem}-{suffix}")
        integers = to_integers(graph, self.graph, self.outputs, layers, self.feeds)
        copy.write_bytes(integers.export(self._inputs, self.outputs))
        return copy.name


def _simplified(path: Path) -> tuple[Graph, list[ValueInfoProto], list[str]]:
    """With constants and BatchNorm folded into the weights, and no nodes that do nothing."""
    model = onnx.load(path)
    if any(opset.domain == "" and opset.version < _LEAST_OPSET for opset in model.opset_import):
        model = version_converter.convert_version(model, _LEAST_OPSET)
    with tempfile.TemporaryDirectory() as scratch:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(Path(scratch, "simple.onnx"))
        options.intra_op_num_threads = 1
        onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        model = onnx.load(options.optimized_model_filepath)
    graph = Graph.of(model)
    graph.added = 10**6  # past the names that compiling gave
    return graph, list(model.graph.input), [value.name for value in model.graph.output]
