"""What an ONNX file says about itself."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from triagate.errors import SetupError
from triagate.methods.onnx.batching import shapes_at
from triagate.methods.onnx.randomness import random_sites
from triagate.methods.onnx.reading import load_model, read_model
from triagate.onboarding.facts import Choices, Facts, settle_input

_RESHAPING = ("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Transpose")


def describe_onnx_file(path: Path, choices: Choices, out: Path) -> Facts:
    if choices.arch or choices.runtime == "torch":
        raise SetupError(f"{path.name} is ONNX already: --arch and --runtime torch do not apply.")
    facts = Facts(input=_stated_input(path), file=os.path.relpath(path, out))
    shape = settle_input(facts, choices).shape
    source = read_model(path, shape, choices.output_name)
    graph, case = source.graph, np.zeros(shape, np.float32)
    try:
        shapes = shapes_at(graph, [source.output], case, source.batch or 1)
    except Exception as error:  # ONNX Runtime's errors share no other base
        raise SetupError(f"{path.name} does not run on a case of shape {shape}: {error}") from None
    facts.output_shape = shapes[source.output][1:]
    sites = random_sites(graph, source.output, "dropout", path.name)
    facts.noise = {site.kind for site in sites.values()}

    last = graph.makers[source.output]
    while last.op_type in _RESHAPING and last.input[0] in graph.makers:
        last = graph.makers[last.input[0]]
    if last.op_type in ("Softmax", "Sigmoid"):
        facts.output, facts.output_note = "probabilities", f"The graph ends in {last.op_type}."
    return facts


def _stated_input(path: Path) -> dict[str, Any]:
    graph = load_model(path).graph
    constants = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in constants]
    sizes = [
        max(dim.dim_value, 0) for value in inputs[:1] for dim in value.type.tensor_type.shape.dim
    ]
    if len(sizes) == 2 and sizes[1]:
        return {"columns": [f"column {n + 1}" for n in range(sizes[1])]}
    if len(sizes) not in (4, 5):
        return {}
    channels, *size = sizes[1:]
    if channels not in (1, 3) and size[-1] in (1, 3) and len(size) == 2:  # as Keras exports it
        *size, channels = sizes[1:]
    return ({"size": size} if all(size) else {}) | ({"channels": channels} if channels else {})
