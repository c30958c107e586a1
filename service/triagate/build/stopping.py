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
# What a ladder may be expected to lose on the tuning cases, in accuracy and in acceptance rate. The
# rest of the allowance (0.3 points and 1) is for new cases, and for the luck of certification.
_LOSSES = np.array([0.001, 0.004])
_THRIFTS = (1, 4)  # how many times an earlier rung's share of them a later one may get
_MOST_DISPLACED = 3  # by one case, since scores are only roughly chances


@dataclass(frozen=True)
class Rung:
    """The tuning cases after `passes`."""

    passes: int
    precision: Precision
    scores: Floats  # infinite where a case may not stop
    nearness: Floats  # of the answer to a tie
    agreed: Flags
    regret: Floats  # the errors to expect from its answer, beyond those of the full run's


@dataclass(frozen=True)
class Costs:
    """Per case, in any one unit."""

    passes: Mapping[tuple[Precision, int], float]  # of the trunk and that many passes
    stage: float  # of a further launch and estimate

    @classmethod
    def counted(cls, stops: Sequence[int]) -> Costs:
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


def ladders(rungs: Sequence[Rung], full: Rung, thresholds: Floats, by_score: bool) -> list[Fitted]:
    """Every choice of rungs, the first being none. One of `thresholds` may be certified.

    Unless the rule decides `by_score`, only cases that look plainly acceptable stop early.
    """
    return [
        _fit(chosen, full, thresholds, by_score, thrift)
        for thrift in _THRIFTS
        for count in range(_MOST_EARLY_STAGES + 1)
        for chosen in itertools.combinations(rungs, count)
    ]


def _fit(
    rungs: tuple[Rung, ...], full: Rung, thresholds: Floats, by_score: bool, thrift: int
) -> Fitted:
    """Each rung stops all the cases that its share of the losses allows."""
    going = np.ones(len(full.scores), dtype=bool)
    stages, shares, left = [], [1.0], _LOSSES * len(going)
    for turn, rung in enumerate(rungs):
        losses = np.column_stack([rung.regret, _displaced(rung, full, thresholds)])
        allowed = left / (1 + thrift * (len(rungs) - turn - 1))
        candidates = going & rung.agreed & (rung.scores <= np.median(thresholds) / _MARGIN)
        leaving, settled = _before_excess(rung.scores, candidates, losses, allowed), False
        if by_score and rung.passes >= min(_ENOUGH_PASSES, full.passes):
            # The score is now near its final value, so a case may leave for review as well.
            candidates = going & np.isfinite(rung.scores)
            wider = _before_excess(rung.nearness, candidates, losses, allowed)
            if wider.sum() > leaving.sum():
                leaving, settled = wider, True
        if leaving.any():
            stop = float((rung.nearness if settled else rung.scores)[leaving].max())
            stages.append(
                Stage(passes=rung.passes, precision=rung.precision, stop=stop, settled=settled)
            )
            going, left = going & ~leaving, left - losses[leaving].sum(axis=0)
            shares.append(float(going.mean()))
    return Fitted([*stages, Stage(passes=full.passes)], shares)


@np.errstate(all="ignore")
def _displaced(rung: Rung, full: Rung, thresholds: Floats) -> Floats:
    """How many accepted cases each one would cost, were it to leave at `rung`.

    A certificate has room for so many errors, and a score is about the chance of one. So a case
    that is accepted at three times the threshold takes the place of three, and two are lost. This
    is the mean over `thresholds`, since it is not known which will be certified.
    """
    limits = thresholds[:, None]

    def worth(scores: Floats, risks: Floats) -> Floats:
        return np.where(scores <= limits, np.fmax(1 - risks / limits, -_MOST_DISPLACED), 0)

    lost = worth(full.scores, full.scores) - worth(rung.scores, full.scores + rung.regret)
    return np.asarray(lost.clip(0).mean(axis=0))


def _before_excess(order: Floats, candidates: Flags, losses: Floats, allowed: Floats) -> Flags:
    """The candidates that come before the one with which either sum of losses is too large."""
    rows = np.flatnonzero(candidates & losses.any(axis=1))
    rows = rows[order[rows].argsort()]
    excess = order[rows[(losses[rows].cumsum(axis=0) > allowed).any(axis=1)]]
    return candidates & (order < (excess[0] if len(excess) else np.inf))
