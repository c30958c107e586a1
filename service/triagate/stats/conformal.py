"""Split conformal prediction (Vovk et al. 2005; Sadinle et al. 2019)."""

import math
from fractions import Fraction

import numpy as np

from triagate.arrays import Floats


def conformal_cutoff(scores: Floats, coverage: float) -> float:
    """A value that a new exchangeable score stays at or under with probability >= `coverage`.

    It is the k-th smallest of n scores, k = ceil((n + 1) x coverage), and infinite when k > n.
    A NaN score counts as infinite.
    """
    rank = math.ceil((len(scores) + 1) * Fraction(str(coverage)))
    if rank > len(scores):
        return math.inf
    cutoff = float(np.partition(scores, rank - 1)[rank - 1])
    return math.inf if math.isnan(cutoff) else cutoff


def adaptive_scores(probabilities: Floats, luck: Floats, penalty: float, free_ranks: int) -> Floats:
    """APS (Romano et al. 2020) for every label of cases x classes; with a penalty, RAPS.

    A label's score is the probability of the likelier labels, plus `luck` (uniform in 0..1, one a
    case) times its own, plus `penalty` for each rank past `free_ranks` (Angelopoulos et al. 2021).
    """
    order = np.argsort(-probabilities, axis=1, kind="stable")
    ranked = np.take_along_axis(probabilities, order, axis=1)
    extra = penalty * np.maximum(np.arange(1, ranked.shape[1] + 1) - free_ranks, 0)
    scores = np.empty_like(ranked)
    by_rank = ranked.cumsum(axis=1) - (1 - luck[:, None]) * ranked + extra
    np.put_along_axis(scores, order, by_rank, axis=1)
    return scores


def risk_controlled_level(losses: Floats, limit: float) -> int:
    """The first level whose expected loss on a new case is within `limit` (arXiv 2208.02814).

    `losses` is cases x levels, in 0..1, falling along a row to 0 at the last level.
    """
    within = (losses.sum(axis=0) + 1) / (len(losses) + 1) <= limit
    return int(within.argmax()) if within.any() else losses.shape[1] - 1
