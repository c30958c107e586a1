"""Running passes in stages, and letting clear cases leave early."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from triagate.arrays import Array, Floats
from triagate.bundle import Precision, Stage
from triagate.runtime.network import Network, Passes
from triagate.tasks import Estimate, Tally, Task

Networks = Mapping[Precision, Network]


@dataclass(frozen=True)
class Inference:
    estimate: Estimate
    passes: Array  # behind each case's estimate
    features: Floats


@np.errstate(all="ignore")  # an invalid output becomes NaN, which the policy never accepts
def climb(networks: Networks, task: Task, ladder: Sequence[Stage], tensors: Floats) -> Inference:
    precision = ladder[0].precision
    first = run = Passes(networks[precision], tensors)
    rows = np.arange(len(tensors))
    passes = np.empty_like(rows)
    tally: Tally | None = None
    final: Estimate | None = None
    for stage in ladder:
        if stage.precision != precision:
            precision, tally = stage.precision, None
            run = Passes(networks[precision], tensors[rows])
        for outputs in run.advance(stage.passes):
            if tally is None:
                tally = task.tally(outputs)
            else:
                tally += task.tally(outputs)
            del outputs  # maps are large
        assert tally is not None
        estimate = task.estimate(tally)
        passes[rows] = stage.passes
        if final is None or len(rows) == len(tensors):
            final = estimate
        else:
            for whole, part in zip(final, estimate, strict=True):
                whole[rows] = part
        if stage.stop is None:
            break
        if stage.settled:
            clear = (task.nearness(estimate) <= stage.stop) & np.isfinite(estimate.score)
        else:
            clear = (estimate.score <= stage.stop) & estimate.agreed
        clear &= ~estimate.barred
        if (leaving := np.count_nonzero(clear)) == len(rows):
            break
        if leaving:
            unclear = ~clear
            rows, tally = rows[unclear], tally[unclear]
            run.keep(unclear)
    assert final is not None
    return Inference(final, passes, first.features)
