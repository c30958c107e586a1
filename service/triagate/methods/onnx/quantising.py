"""An INT8 copy of a compiled member, calibrated on sample cases."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import ValueInfoProto, version_converter

from triagate.arrays import Floats
from triagate.methods.onnx.features import last_layer
from triagate.methods.onnx.graph import Graph
from triagate.methods.onnx.integers import integer_layers, to_integers
from triagate.runtime.noise import drawn
from triagate.runtime.plan import OnnxPlan
from triagate.runtime.replay import Feed
from triagate.runtime.session import Session

_LAUNCH_VALUES = 2**17
_LEAST_OPSET = 12  # in which MaxPool takes integers


def quantise_member(plan: OnnxPlan, folder: Path, cases: Floats) -> OnnxPlan:
    """A half with no layer to quantise stays the file that it is."""
    width = max(plan.trunk_width, plan.head_width)
    size = int(np.clip(_LAUNCH_VALUES // width, 1, min(8, len(cases)))) if plan.batched else 1
    starts = range(0, len(cases) - size + 1, size)
    feeds: list[Feed] = [{"input": cases[start : start + size]} for start in starts]
    trunk = _quantise(folder / plan.trunk, feeds, last=plan.head is None)
    if plan.head is None:
        return plan.model_copy(update={"trunk": trunk})
    states = map(Session(folder / trunk).run, feeds)
    feeds = [
        {f"state{n}": array for n, array in enumerate(state)}
        | {
            f"noise{n}": drawn(noise, f"ranges/{n}", draw)[:, None, None]
            for n, noise in enumerate(plan.noise)
        }
        for draw, state in enumerate(states)
    ]
    head = _quantise(folder / plan.head, feeds, last=True)
    return plan.model_copy(update={"trunk": trunk, "head": head})


def _quantise(path: Path, feeds: Sequence[Feed], last: bool) -> str:
    """The model's last layer stays in float32: it is cheap, and its errors reach the answer."""
    graph, inputs, outputs = _simplified(path)
    final = last_layer(graph, outputs[0], list(feeds[0])) if last else None
    if not (layers := integer_layers(graph, outputs, final and final.output[0])):
        return path.name
    copy = path.with_stem(f"{path.stem}-int8")
    copy.write_bytes(to_integers(graph, outputs, layers, feeds).export(inputs, outputs))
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
