"""Opening the user's ONNX file, and checking it against model.toml."""

from dataclasses import dataclass
from pathlib import Path

import onnx
import onnx.inliner
from onnx import GraphProto, TensorProto, ValueInfoProto

from triagate.errors import SetupError
from triagate.methods.onnx.graph import Graph, attribute

_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE)
_MOST_BYTES = 2 * 10**9  # of one protobuf message, with room for the nodes
_PREFIX = "model/"  # keeps the user's tensor names apart from ours


@dataclass(frozen=True)
class Source:
    """The user's graph, reading float32 from the tensor `entry`."""

    graph: Graph
    entry: str
    output: str
    batch: int | None  # None when the batch axis is dynamic


def read_model(path: Path, shape: tuple[int, ...], output_name: str | None) -> Source:
    """`shape` is that of one case, with its channels first."""
    model = load_model(path)
    _rename(model.graph)
    graph = Graph.of(model)
    inputs = [value for value in model.graph.input if value.name not in graph.constants]
    if len(inputs) != 1:
        raise SetupError(f"{path.name} takes {len(inputs)} inputs, and must take one.")
    batch, channels_last = _check_input(inputs[0], shape, path.name)
    for node in model.graph.node:
        if node.op_type == "BatchNormalization":
            _freeze(node)
    entry = "entry"
    if channels_last:
        entry = graph.add("Transpose", entry, perm=[0, *range(2, len(shape) + 1), 1])
    graph.add("Cast", entry, name=inputs[0].name, to=inputs[0].type.tensor_type.elem_type)
    graph.add("Identity", "input", name="entry")
    return Source(graph, "entry", _choose_output(model.graph, output_name, path.name), batch)


def load_model(path: Path) -> onnx.ModelProto:
    if not path.is_file():
        raise SetupError(f"{path} does not exist. model.files are relative to model.toml.")
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except Exception:
        model = onnx.ModelProto()
    if not model.graph.node:
        raise SetupError(f"{path.name} is not an ONNX model, or is cut short.")
    try:
        onnx.load_external_data_for_model(model, str(path.parent))
    except Exception as error:
        raise SetupError(
            f"{path.name} keeps its weights in a second file, which must be beside it: {error}"
        ) from None
    if sum(len(tensor.raw_data) for tensor in model.graph.initializer) > _MOST_BYTES:
        raise SetupError(f'{path.name} has over 2 GB of weights. Serve it with runtime = "torch".')
    return onnx.inliner.inline_local_functions(model) if model.functions else model


def _rename(graph: GraphProto) -> None:
    """Prefix every name, and drop the exporter's notes, which hold the user's paths and code."""
    for value in (*graph.input, *graph.output, *graph.initializer):
        value.name = _PREFIX + value.name
        del value.metadata_props[:]
    del graph.value_info[:]
    for node in graph.node:
        node.input[:] = [name and _PREFIX + name for name in node.input]
        node.output[:] = [name and _PREFIX + name for name in node.output]
        node.doc_string = ""
        del node.metadata_props[:]
        for item in node.attribute:
            if item.HasField("g"):
                _rename(item.g)


def _check_input(
    value: ValueInfoProto, wanted: tuple[int, ...], file: str
) -> tuple[int | None, bool]:
    """Its batch size if that is fixed, and whether it takes the channels last."""
    tensor = value.type.tensor_type
    if tensor.elem_type not in _FLOATS:
        kind = TensorProto.DataType.Name(tensor.elem_type).lower()
        raise SetupError(f"{file} takes {kind} values, and must take floats.")
    sizes = [max(dim.dim_value, 0) or None for dim in tensor.shape.dim]
    if not sizes:
        return None, False
    for channels_last, shape in ((False, wanted), (True, (*wanted[1:], wanted[0]))):
        if len(sizes) == len(shape) + 1 and all(
            size in (None, want) for size, want in zip(sizes[1:], shape, strict=True)
        ):
            return sizes[0], channels_last
    takes = " x ".join(["N", *(str(size or "any") for size in sizes[1:])])
    gives = " x ".join(map(str, ("N", *wanted)))
    raise SetupError(f"{file} takes the shape {takes}, and [input] in model.toml is {gives}.")


def _choose_output(graph: GraphProto, name: str | None, file: str) -> str:
    names = [value.name.removeprefix(_PREFIX) for value in graph.output]
    chosen = name or (names[0] if len(names) == 1 else None)
    if chosen not in names:
        raise SetupError(
            f"Set model.output_name to one of the outputs of {file}: {names}. "
            "For init, that is --output-name."
        )
    return _PREFIX + str(chosen)


def _freeze(node: onnx.NodeProto) -> None:
    """In training mode, BatchNorm would make one patient's result depend on the batch."""
    del node.output[1:]
    if attribute(node, "training_mode"):
        next(item for item in node.attribute if item.name == "training_mode").i = 0
