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
