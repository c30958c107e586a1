"""Shifted and mirrored copies of the sample cases, to fit a reduced network on.

They are more than the cases, and a fit to them flatters the network less on the tuning split.
"""

import numpy as np
from onnx import NodeProto

from triagate.arrays import Floats
from triagate.methods.onnx.graph import Graph
from triagate.methods.onnx.ranges import find_levels
from triagate.runtime.replay import Feed

_VIEWS_A_CASE, _VALUES = 4, 2**26
_LAUNCH_CASES, _LAUNCH_VALUES = 16, 2**20
_COMPARED_LAUNCHES, _ALIKE = 8, 2  # ranges within this factor of each other


def views(
    graph: Graph, layers: list[NodeProto], sample: Floats, width: int, batched: bool
) -> list[Feed]:
    """None for a table, or for a model to which a moved input is nothing like a real one."""
    if sample.ndim == 2 or not layers:
        return []
    rows = max(1, min(_LAUNCH_VALUES // width, _LAUNCH_CASES)) if batched else 1
    count = min(_VIEWS_A_CASE * len(sample), _VALUES // width)
    starts, random = range(0, max(rows, count - rows + 1), rows), np.random.default_rng(0)
    cases = [sample.take(range(start, start + rows), 0, mode="wrap") for start in starts]
    real: list[Feed] = [{"input": each} for each in cases[:_COMPARED_LAUNCHES]]
    moved: list[Feed] = [{"input": _moved(each, random)} for each in cases]
    names = list(dict.fromkeys(layer.input[0] for layer in layers))
    before, after = (find_levels(graph, names, feeds) for feeds in (real, moved[: len(real)]))
    alike = before.keys() == after.keys() and all(
        1 / _ALIKE < after[name].scale / before[name].scale < _ALIKE for name in before
    )
    return moved if alike else []


def _moved(cases: Floats, random: np.random.Generator) -> Floats:
    for axis in range(2, cases.ndim):
        side = cases.shape[axis]
        shift = random.choice([-1, 1]) * random.integers(1, side // 16 + 2)
        cases = cases.take(np.arange(side) + shift, axis, mode="clip")
    return cases[..., ::-1].copy() if random.random() < 0.5 else cases
