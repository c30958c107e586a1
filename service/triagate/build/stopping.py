"""Choosing the ladder: the cheapest stages that keep the full run's answers on tuning cases."""

import itertools
from dataclasses import dataclass

import numpy as np

from triagate.arrays import Flags, Floats
from triagate.bundle import Precision, Stage

# Two passes are the fewest that can disagree.
_RUNGS = (2, 3, 4, 6, 10, 25, 60)
# The share of tuning cases whose answer or decision stopping may change.
_HARM_ALLOWED = 0.002
# Fewer tuning cases than this cannot show that stopping is harmless.
MIN_CASES = 200
# A few passes can misjudge a score by this factor, so only cases that far inside may stop.
_MARGIN = 2
# What a further launch, and a pass, cost in float32 passes.
_STAGE_COST = 0.5
_PASS_COST = {"float32": 1.0, "float16": 0.4}


@dataclass(frozen=True)
class Rung:
    """The tuning cases after `passes`."""

    passes: int
    precision: Precision
    scores: Floats  # infinite where a case may not stop
    differs: Flags  # from the answer of the full run


def candidate_passes(total: int) -> list[int]:
    return [passes for passes in _RUNGS if passes < total] + [total]


def choose_ladder(rungs: list[Rung], total: int, scores: Floats, threshold: float) -> list[Stage]:
    """`scores` are the full run's, and `threshold` the one that will likely be certified.

    Only cases that look acceptable stop early, so a reader gets the benefit of every pass.
    """
    ladders = [
        _fit(chosen, total, scores, threshold)
        for count in range(3)
        for chosen in itertools.combinations(rungs, count)
    ]
    return min(ladders, key=lambda fitted: fitted[0])[1]


def _fit(
    rungs: tuple[Rung, ...], total: int, full_scores: Floats, threshold: float
) -> tuple[float, list[Stage]]:
    """The mean cost, and the stages, when each rung stops all the cases that it safely can."""
    allowed = int(_HARM_ALLOWED * len(full_scores)) // max(len(rungs), 1)
    going = np.ones(len(full_scores), dtype=bool)
    stages, shares = [], [1.0]
    for rung in rungs:
        harmed = np.sort(rung.scores[going & (rung.differs | ~(full_scores <= threshold))])
        first_excess = harmed[allowed] if len(harmed) > allowed else np.inf
        safe = going & (rung.scores < first_excess) & (rung.scores <= threshold / _MARGIN)
        if safe.any():
            stop = float(rung.scores[safe].max())
            stages.append(Stage(passes=rung.passes, stop=stop, precision=rung.precision))
            going = going & ~safe
            shares.append(going.mean())
    stages.append(Stage(passes=total))

    cost, done = 0.0, dict.fromkeys(_PASS_COST, 0)
    for stage, share in zip(stages, shares, strict=True):
        new, done[stage.precision] = stage.passes - done[stage.precision], stage.passes
        cost += share * (new * _PASS_COST[stage.precision] + _STAGE_COST)
    return cost, stages
