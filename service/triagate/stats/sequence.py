"""Confidence sequences by betting (Waudby-Smith and Ramdas, arXiv 2010.09686), for sampled labels.

Counts are arrays of ... x strata. The cases of a stratum had one known chance of being labelled.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from triagate.arrays import Floats

_STAKES = 0.9 * 0.6 ** np.arange(14)  # shares of the capital that the heaviest label can take
_HALVINGS = 24


@dataclass(frozen=True)
class Rate:
    """`value` is NaN with no labels. The interval is then 0 to 1."""

    value: Floats
    low: Floats
    high: Floats


def weighted_rate(
    hits: Floats,
    misses: Floats,
    missing: Floats,
    chances: Floats,
    least_chance: float,
    confidence: float = 0.95,
) -> Rate:
    """The share of hits among all cases, each label weighted by the inverse of its chance.

    If cases are independent with a steady rate, and `least_chance` was fixed beforehand as a floor
    for `chances`, the interval holds that rate at all times at once, with probability >=
    `confidence`. Labels that are `missing` count against each end, so they can be anything.
    """
    weights = least_chance / chances
    with np.errstate(invalid="ignore"):
        value = (hits @ weights) / ((hits + misses) @ weights)
    risk = (1 - confidence) / 2
    low = _lowest(hits, misses + missing, weights, risk)
    return Rate(value, low, 1 - _lowest(misses, hits + missing, weights, risk))


def _lowest(hits: Floats, misses: Floats, weights: Floats, risk: float) -> Floats:
    """The rate under which fair bets on a hit would have multiplied the capital by 1 / `risk`."""
    stakes = _STAKES[:, None] * weights
    lost = misses @ np.log1p(-stakes).T
    low, high = np.zeros(hits.shape[:-1]), np.ones(hits.shape[:-1])
    for _ in range(_HALVINGS):
        rate = (low + high) / 2
        odds = ((1 - rate) / rate)[..., None, None]
        won = (hits[..., None, :] * np.log1p(stakes * odds)).sum(axis=-1)
        refuted = np.logaddexp.reduce(won + lost, axis=-1) >= np.log(len(_STAKES) / risk)
        low, high = np.where(refuted, rate, low), np.where(refuted, high, rate)
    return low


def coverage_floor(coverage: float, cases: int) -> float:
    """The true coverage that about 99% of deployments calibrated on `cases` labels exceed.

    Theirs is Beta distributed (Vovk 2012). Wilson's bound is close to its quantile, without scipy.
    """
    spread = NormalDist().inv_cdf(0.99) ** 2 / cases
    reach = (spread * coverage * (1 - coverage) + spread**2 / 4) ** 0.5
    return float((coverage + spread / 2 - reach) / (1 + spread))
