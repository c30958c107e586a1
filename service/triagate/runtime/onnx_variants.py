"""Forms of a compiled graph that are made at load, so that a bundle holds its weights once."""

from pathlib import Path

import onnx
from onnx import numpy_helper

from triagate.runtime.replay import Feed


def read_graph(path: Path, half: bool) -> bytes:
    """In half precision it still takes and gives float32."""
    if not half:
        return path.read_bytes()
    from onnxruntime.transformers.float16 import convert_float_to_float16

    model = onnx.load(path)
    for number, node in enumerate(model.graph.node):
        node.name = f"node{number}"  # the converter names its casts after them
    content: bytes = convert_float_to_float16(model, keep_io_types=True).SerializeToString()
    return content


def with_constants(graph: bytes, constants: Feed) -> bytes:
    """Fix some inputs, so that ONNX Runtime folds them into the weights and packs those."""
    model = onnx.load_from_string(graph)
    for value in list(model.graph.input):
        if value.name in constants:
            model.graph.input.remove(value)
            tensor = numpy_helper.from_array(constants[value.name], value.name)
            model.graph.initializer.append(tensor)
    content: bytes = model.SerializeToString()
    return content
