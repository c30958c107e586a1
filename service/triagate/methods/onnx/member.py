"""Compiling one ONNX file.

Run one case and one pass at a time, the graph is right by construction. The batched form rests on
guesses about where the batch lies, and is kept only if it agrees.
"""

import math
from contextlib import suppress
from pathlib import Path

import numpy as np
from onnx import TensorProto

from triagate.arrays import Floats
from triagate.errors import SetupError
from triagate.methods.layout import TOO_WIDE_TO_BATCH, TRIAL_DRAWS, TRIAL_KEY, trial, trial_cases
from triagate.methods.onnx import batching
from triagate.methods.onnx.features import LAYERS, hidden_tensor, last_layer, pooled
from triagate.methods.onnx.randomness import Site, insert_dropout, random_sites
from triagate.methods.onnx.reading import Source, read_model
from triagate.methods.onnx.splitting import Halves, split
from triagate.runtime.launches import UNLIMITED
from triagate.runtime.noise import drawn
from triagate.runtime.onnx_member import OnnxMember
from triagate.runtime.plan import OnnxPlan, Sampling
from triagate.runtime.replay import agree
from triagate.spec import Spec


def compile_member(
    spec: Spec, number: int, files: Path, folder: Path, sampling: Sampling
) -> OnnxPlan:
    path, cases = files / spec.model.files[number], trial_cases(spec)
    source = read_model(path, spec.input.shape, spec.model.output_name)
    graph = source.graph
    try:
        outputs, output_shape = _add_outputs(source, cases[0])
        sites = random_sites(graph, source.output, sampling, path.name)
        if sampling == "dropout" and (rate := spec.uncertainty.insert_dropout):
            sites |= insert_dropout(graph, last_layer(graph, source.output), rate, path.name)
        trunk_width, head_width = _widths(source, sites, cases[0])
        plain = _one_at_a_time(source, outputs, sites, cases[0])
        expected = _plain_results(plain, cases)
    except SetupError:
        raise
    except Exception as error:  # ONNX Runtime's errors share no other base
        cause = str(error).split("Status Message:")[-1].strip()
        shape = (source.batch or 1, *cases.shape[1:])
        raise SetupError(
            f"{path.name} does not run on an input of shape {shape}. "
            f"Check [input] in model.toml. ONNX Runtime says: {cause}"
        ) from None

    def write(halves: Halves, batched: bool) -> OnnxPlan:
        trunk, head = f"member{number}-trunk.onnx", f"member{number}-head.onnx"
        for name, half in ((trunk, halves.trunk), (head, halves.head)):
            if half:
                (folder / name).write_bytes(half.graph.export(half.inputs, half.outputs))
        return OnnxPlan(
            trunk=trunk,
            head=head if halves.head else None,
            noise=halves.noise,
            batched=batched,
            output_shape=output_shape,
            trunk_width=trunk_width,
            head_width=head_width,
        )

    if max(trunk_width, head_width) < TOO_WIDE_TO_BATCH:
        with suppress(Exception):  # a wrong guess can fail in any way
            plan = write(_batched(source, outputs, sites, cases[0]), True)
            member = OnnxMember(plan, folder, TRIAL_KEY, TRIAL_DRAWS, "cpu", 1, limits=UNLIMITED)
            if all(agree(trial(member, cut), expected) for cut in ([cases], np.split(cases, [1]))):
                return plan
    return write(plain, False)


def _add_outputs(source: Source, case: Floats) -> tuple[list[str], list[int]]:
    """The output and the hidden features as float32 rows, and the shape of one case's output."""
    graph, batch = source.graph, source.batch or 1
    hidden, axis = hidden_tensor(graph, source.output)
    shapes = batching.shapes_at(graph, [source.output, hidden], case, batch)
    shape = shapes[source.output]
    rows = graph.add("Reshape", source.output, [-1, math.prod(shape) // batch])
    features = pooled(graph, hidden, shapes[hidden], axis, batch)
    names = [graph.add("Cast", name, to=TensorProto.FLOAT) for name in (rows, features)]
    return names, shape[1:] if shape[:1] == [batch] else shape


def _widths(source: Source, sites: dict[str, Site], case: Floats) -> tuple[int, int]:
    """The values that one case has in the largest tensor of the trunk, and of the head."""
    graph, batch = source.graph, source.batch or 1
    nodes = graph.nodes([source.output])
    layers = [node for node in nodes if node.op_type in LAYERS]
    names = {name for node in layers for name in (node.input[0], node.output[0])}
    names = (names | {source.output}) & graph.downstream(["input"], [source.output])
    shapes = batching.shapes_at(graph, sorted(names), case, batch)
    noisy = graph.downstream(sites, [source.output])
    trunk, head = (
        max([1, *(math.prod(shapes[name]) // batch for name in part)])
        for part in (names - noisy, names & noisy)
    )
    return trunk, head


def _one_at_a_time(
    source: Source, outputs: list[str], sites: dict[str, Site], case: Floats
) -> Halves:
    graph = source.graph.copy()
    if source.batch and source.batch > 1:
        graph.add("Expand", "input", [source.batch, *case.shape], name=source.entry)
        outputs = [graph.add("Gather", name, [0]) for name in outputs]
    return split(graph, outputs, sites, case, batching.whole_layouts)


def _batched(source: Source, outputs: list[str], sites: dict[str, Site], case: Floats) -> Halves:
    graph = source.graph.copy()
    if source.batch:
        batching.free_batch(graph, outputs, case, source.batch)
    batching.shapes_from_rows(graph, outputs, case)
    return split(graph, outputs, sites, case, batching.batch_layouts)


def _plain_results(plain: Halves, cases: Floats) -> list[Floats]:
    """What `trial` must give, from a launch for each case and draw."""
    trunk = plain.trunk.graph.runner(plain.trunk.inputs, plain.trunk.outputs)
    states = [trunk({"input": case[None]}) for case in cases]
    if plain.head is None:
        outputs, features = (np.concatenate(part, 1)[0] for part in zip(*states, strict=True))
        return [outputs, features[:, 0]]
    head = plain.head.graph.runner(plain.head.inputs, plain.head.outputs)
    draws = []
    for draw in range(TRIAL_DRAWS):
        noise = {
            f"noise{n}": drawn(noise, f"{TRIAL_KEY}/{n}", draw)[:, None, None]
            for n, noise in enumerate(plain.noise)
        }
        feeds = ({f"state{n}": array for n, array in enumerate(state)} for state in states)
        results = [head(feed | noise) for feed in feeds]
        draws.append([np.concatenate(part) for part in zip(*results, strict=True)])
    return [np.stack([outputs for outputs, _ in draws], axis=1), draws[0][1]]
