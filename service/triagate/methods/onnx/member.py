"""Compiling one ONNX file.

The graph is compiled twice. Run one case and one pass at a time, it is right by construction. The
batched form rests on guesses about where the batch lies, and is kept only if it agrees.
"""

import math
from contextlib import suppress
from pathlib import Path

import numpy as np
from onnx import TensorProto

from triagate.arrays import Floats
from triagate.errors import SetupError
from triagate.methods.onnx import batching
from triagate.methods.onnx.features import hidden_tensor, pooled
from triagate.methods.onnx.graph import Graph, attribute, nested
from triagate.methods.onnx.reading import Source, read_model
from triagate.methods.onnx.splitting import RANDOM_OPS, Halves, split
from triagate.runtime.noise import normal
from triagate.runtime.onnx_member import OnnxMember
from triagate.runtime.plan import MemberPlan
from triagate.spec import Spec

_DRAWS = 2


def compile_member(path: Path, spec: Spec, folder: Path, name: str, stochastic: bool) -> MemberPlan:
    source = read_model(path, spec)
    shape = spec.input.shape
    cases = normal("compile", 3 * math.prod(shape)).reshape(3, *shape)
    try:
        outputs, output_shape = _add_outputs(source, cases[0])
        sites = _random_sites(source, stochastic, cases[0], path.name)
        plain = _one_at_a_time(source, outputs, sites, cases[0])
        plan = _write(plain, False, output_shape, folder, name)
        expected = _trial(plan, folder, [cases])
    except SetupError:
        raise
    except Exception as error:  # ONNX Runtime's errors share no other base
        cause = str(error).split("Status Message:")[-1].strip()
        raise SetupError(
            f"{path.name} does not run on an input of shape {(source.batch or 1, *shape)}. "
            f"Check [input] in model.toml. ONNX Runtime says: {cause}"
        ) from None

    with suppress(Exception):  # a wrong guess can fail in any way
        plan = _write(_batched(source, outputs, sites, cases[0]), True, output_shape, folder, name)
        for batches in ([cases], [cases[:1], cases[1:]]):
            if not all(map(_close, _trial(plan, folder, batches), expected)):
                raise batching.NotBatchable
        return plan
    return _write(plain, False, output_shape, folder, name)


def _add_outputs(source: Source, case: Floats) -> tuple[list[str], list[int]]:
    """The output and the hidden features as float32 rows, and the shape of one case's output."""
    graph, batch = source.graph, source.batch or 1
    hidden, axis = hidden_tensor(graph, source.output)
    values = batching.run_at(graph, [source.output, hidden], case, batch)
    output = values[source.output]
    rows = graph.add("Reshape", source.output, [-1, output.size // batch])
    features = pooled(graph, hidden, values[hidden].shape, axis, batch)
    names = [graph.add("Cast", name, to=TensorProto.FLOAT) for name in (rows, features)]
    return names, list(output.shape[1:] if output.shape[:1] == (batch,) else output.shape)


def _random_sites(source: Source, stochastic: bool, case: Floats, file: str) -> dict[str, float]:
    """The random tensors, with their drop rates. Dropout that is not sampled is switched off."""
    graph, sites = source.graph, {}
    nodes = graph.nodes([source.output])
    if any(inner.op_type in ("Dropout", *RANDOM_OPS) for node in nodes for inner in nested(node)):
        raise SetupError(f"{file} has dropout inside a loop or branch, which cannot be fixed.")
    dropouts = [node for node in nodes if node.op_type == "Dropout"]
    given = [node.input[1] for node in dropouts if any(node.input[1:2])]
    rates = batching.run_at(graph, given, case, source.batch or 1)
    for node in nodes:
        name = node.output[0]
        if node.op_type == "Dropout":
            drop = rates[node.input[1]] if any(node.input[1:2]) else attribute(node, "ratio", 0.5)
            if stochastic and drop > 0:
                sites[name] = float(drop)
            else:
                graph.add("Identity", node.input[0], name=name)
        elif node.op_type == "Multinomial" or (node.op_type in RANDOM_OPS and not stochastic):
            raise SetupError(
                f"{file} draws random numbers ({node.op_type}), so its answers would not repeat. "
                "Export it after model.eval()" + ("." if stochastic else ', or use "mc_dropout".')
            )
        elif node.op_type in RANDOM_OPS:
            sites[name] = 0.0
    return sites


def _one_at_a_time(
    source: Source, outputs: list[str], sites: dict[str, float], case: Floats
) -> Halves:
    graph = source.graph.copy()
    if source.batch and source.batch > 1:
        graph.add("Expand", "input", [source.batch, *case.shape], name=source.entry)
        outputs = [graph.add("Gather", name, [0]) for name in outputs]
    return split(
        graph, outputs, sites, case.shape, lambda names: batching.whole_layouts(graph, names, case)
    )


def _batched(source: Source, outputs: list[str], sites: dict[str, float], case: Floats) -> Halves:
    graph: Graph = source.graph.copy()
    if source.batch:
        batching.free_batch(graph, outputs, case, source.batch)
    batching.shapes_from_rows(graph, outputs, case)
    return split(
        graph, outputs, sites, case.shape, lambda names: batching.batch_layouts(graph, names, case)
    )


def _write(halves: Halves, batched: bool, shape: list[int], folder: Path, name: str) -> MemberPlan:
    trunk, head = f"{name}-trunk.onnx", f"{name}-head.onnx"
    (folder / trunk).write_bytes(halves.trunk)
    if halves.head:
        (folder / head).write_bytes(halves.head)
    return MemberPlan(
        trunk=trunk,
        head=head if halves.head else None,
        noise=halves.noise,
        batched=batched,
        output_shape=shape,
    )


def _trial(plan: MemberPlan, folder: Path, batches: list[Floats]) -> list[Floats]:
    member = OnnxMember(plan, folder, "trial", _DRAWS, "cpu", threads=1, launch_values=2**40)
    results = [member.run(member.start(batch), range(_DRAWS)) for batch in batches]
    return [np.concatenate(parts) for parts in zip(*results, strict=True)]


def _close(got: Floats, expected: Floats) -> bool:
    tolerance = 1e-4 * float(np.abs(expected).max())
    return got.shape == expected.shape and np.allclose(got, expected, rtol=0, atol=tolerance)
