"""The bootstrap, over patients. A resample is a weight for each case: how often it was drawn."""

import math
from collections.abc import Callable, Mapping
from functools import lru_cache

import numpy as np

from triagate.arrays import Array, Floats, Rows
from triagate.stats.intervals import TAIL, Figure

RESAMPLES = 400
_WEIGHTS_AT_ONCE = 2**21
_FEWEST_AT_ONCE = 41  # resamples, among which a statistic's ranking of the cases is shared


def bootstrap[Name](
    statistics: Callable[[Floats], Mapping[Name, Floats]], patients: Rows
) -> dict[Name, Figure]:
    """Seeded 95% percentile intervals of what `statistics` computes from resamples x cases.

    They are stretched to hold the estimate, which a biased statistic such as ECE can fall outside.
    """
    distinct, owners = np.unique(patients, return_inverse=True)
    counts, step = _counts(len(distinct)), max(_FEWEST_AT_ONCE, _WEIGHTS_AT_ONCE // len(patients))
    parts = [
        statistics(counts[owners, start : start + step].astype(np.float64).T)
        for start in range(0, RESAMPLES + 1, step)
    ]
    return {
        name: _figure(np.concatenate([part[name] for part in parts]), len(distinct))
        for name in parts[0]
    }


def totals(groups: Array, count: int, weights: Floats | None) -> Floats:
    """The cases in each of `count` groups: resamples x groups or, without weights, groups."""
    from scipy.sparse import csc_array

    if weights is None:
        return np.bincount(groups, minlength=count).astype(np.float64)
    cases = len(groups)
    members = csc_array((np.ones(cases), groups, np.arange(cases + 1)), shape=(count, cases))
    return np.ascontiguousarray((members @ weights.T).T)


@lru_cache(maxsize=2)
def _counts(patients: int) -> Array:
    """patients x resamples, after a first column that is the sample itself."""
    random, counts = np.random.default_rng(0), np.ones((RESAMPLES + 1, patients), np.uint8)
    for row in counts[1:]:
        row[:] = np.bincount(random.integers(patients, size=patients), minlength=patients)
    return np.ascontiguousarray(counts.T)


def _figure(values: Floats, patients: int) -> Figure:
    value, drawn = float(values[0]), values[1:][np.isfinite(values[1:])]
    if patients < 2 or not len(drawn) or not math.isfinite(value):
        return Figure(value)
    low, high = np.quantile(drawn, [TAIL, 1 - TAIL]).tolist()
    return Figure(value, min(low, value), max(high, value))
