"""Choosing a ladder: the cheapest stages that keep the full run's answers on tuning cases."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from triagate.arrays import Flags, Floats
from triagate.bundle import Precision, Stage

# Two passes are the fewest that can disagree.
_RUNGS = (2, 3, 4, 6, 10, 25, 60)
_MOST_EARLY_STAGES = 3
# Fewer tuning cases than this cannot show that stopping is harmless.
MIN_CASES = 200
# A few passes can misjudge a score by this factor, so only cases that far inside may stop.
_MARGIN = 2
# Fewer passes than this, unless they are all, would hide from a reader how unsure the model is.
_ENOUGH_PASSES = 6
# Shares of the tuning cases. A changed answer was mostly a toss-up, and costs far less than one
# error. The rest of the allowance (0.3 points of accuracy, 1 of acceptance) is for new cases.
_ANSWERS_CHANGED = 0.002
_ACCEPTANCE_MOVED = 0.005


@dataclass(frozen=True)
class Rung:
    """The tuning cases after `passes`."""

    passes: int
    precision: Precision
    scores: Floats  # infinite where a case may not stop
    nearness: Floats  # of the answer to a tie
    agreed: Flags
    differs: Flags  # from the answer of the full run


@dataclass(frozen=True)
class Costs:
    """Per case, in any one unit."""

    passes: Mapping[tuple[Precision, int], float]  # of the trunk and that many passes
    stage: float  # of a further launch and estimate

    @classmethod
    def counted(cls, stops: Sequence[int]) -> "Costs":
        """In float32 passes, so that the portable ladder owes nothing to a clock."""
        return cls({("float32", passes): passes for passes in stops}, 0.5)


@dataclass(frozen=True)
class Fitted:
    stages: list[Stage]
    shares: list[float]  # of the tuning cases that reach each stage

    def cost(self, costs: Costs) -> float:
        total, paid = 0.0, dict.fromkeys((stage.precision for stage in self.stages), 0.0)
        for stage, share in zip(self.stages, self.shares, strict=True):
            so_far = costs.passes[stage.precision, stage.passes]
            total += share * (so_far - paid[stage.precision] + costs.stage)
            paid[stage.precision] = so_far
        return total


def candidate_passes(total: int) -> list[int]:
    return [passes for passes in _RUNGS if passes < total] + [total]


def ladders(rungs: Sequence[Rung], full: Rung, threshold: float, by_score: bool) -> list[Fitted]:
    """Every choice of rungs, the first being none. `threshold` will likely be certified.

    Unless the rule decides `by_score`, only cases that look plainly acceptable stop early.
    """
    return [
        _fit(chosen, full, threshold, by_score)
        for count in range(_MOST_EARLY_STAGES + 1)
        for chosen in itertools.combinations(rungs, count)
    ]


def _fit(rungs: tuple[Rung, ...], full: Rung, threshold: float, by_score: bool) -> Fitted:
    """Each rung stops all the cases that it safely can."""
    cases, accepted = len(full.scores), full.scores <= threshold
    going = np.ones(cases, dtype=bool)
    stages, shares = [], [1.0]
    moved = 0.0  # the change in acceptance rate that settled stages make
    hasty = int(_ACCEPTANCE_MOVED * cases)  # may yet be accepted early, though the full run doubts
    for turn, rung in enumerate(rungs):
        allowed = len(range(turn, int(_ANSWERS_CHANGED * cases), len(rungs)))
        candidates = going & rung.agreed & (rung.scores <= threshold / _MARGIN)
        leaving = _before_excess(rung.scores, candidates, rung.differs, allowed)
        leaving = _before_excess(rung.scores, leaving, ~accepted, hasty)
        settled = False
        if by_score and rung.passes >= min(_ENOUGH_PASSES, full.passes):
            # The score is now near its final value, so a case may leave for review as well.
            candidates = going & np.isfinite(rung.scores)
            wider = _before_excess(rung.nearness, candidates, rung.differs, allowed)
            ours, theirs = (_accepted(each.scores[wider], threshold) for each in (rung, full))
            after = moved + (ours - theirs) / cases
            if abs(after) <= _ACCEPTANCE_MOVED and wider.sum() > leaving.sum():
                leaving, settled, moved = wider, True, after
        if not settled:
            hasty -= int((leaving & ~accepted).sum())
        if leaving.any():
            stop = float((rung.nearness if settled else rung.scores)[leaving].max())
            stages.append(
                Stage(passes=rung.passes, precision=rung.precision, stop=stop, settled=settled)
            )
            going = going & ~leaving
            shares.append(float(going.mean()))
    return Fitted([*stages, Stage(passes=full.passes)], shares)


def _accepted(scores: Floats, threshold: float) -> float:
    """A mean over the thresholds nearby: one of them will be certified, and any one is noisy."""
    nearby = threshold * np.geomspace(1 / _MARGIN, _MARGIN, 25)
    return float(np.searchsorted(np.sort(scores), nearby, side="right").mean())


def _before_excess(scores: Floats, candidates: Flags, harmed: Flags, allowed: int) -> Flags:
    """The candidates that score under the first harmed one past those allowed."""
    harmful = np.sort(scores[candidates & harmed])
    return candidates & (scores < (harmful[allowed] if len(harmful) > allowed else np.inf))
