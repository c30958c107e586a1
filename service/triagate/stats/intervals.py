"""95% intervals in which a patient, and not a case, is the independent unit.

`patients` numbers each case's patient. NaN among values means that the case does not count.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from triagate.arrays import Array, Floats, Rows

RESAMPLES = 400
_TAIL = 0.025


@dataclass(frozen=True)
class Figure:
    """NaN where the cases cannot say."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan


def share(values: Array, patients: Rows) -> Figure:
    """The mean of values in 0..1, one or several a case.

    For independent flags this is Clopper and Pearson's exact interval. Otherwise it is theirs at
    the sample size that would give the variance seen between patients (Korn and Graubard 1998).
    """
    from scipy.special import betaincinv

    known, value, variance, count = _moments(values, patients)
    if not count:
        return Figure()
    size = value * (1 - value) / variance if variance > 1e-20 else count
    if np.isin(known, (0, 1)).all():
        size = min(size, len(known))
    hits, misses = value * size, (1 - value) * size
    return Figure(
        value,
        float(betaincinv(hits, misses + 1, _TAIL)) if hits else 0.0,
        float(betaincinv(hits + 1, misses, 1 - _TAIL)) if misses else 1.0,
    )


def mean(values: Array, patients: Rows, least: float = 0.0) -> Figure:
    """Student's interval, for values that cannot be under `least`."""
    from scipy.special import stdtrit

    _, value, variance, count = _moments(values, patients)
    if count < 2:
        return Figure(value)
    reach = float(stdtrit(count - 1, 1 - _TAIL)) * math.sqrt(variance * count / (count - 1))
    return Figure(value, max(least, value - reach), value + reach)


def bootstrap(
    statistics: Callable[[Rows], Mapping[str, float]], patients: Rows
) -> dict[str, Figure]:
    """Seeded percentile intervals of whatever `statistics` computes from some rows.

    They are stretched to hold the estimate, which a biased statistic such as ECE can fall outside.
    """
    order = np.argsort(patients, kind="stable")
    _, starts, sizes = np.unique(patients[order], return_index=True, return_counts=True)
    random, estimates, draws = np.random.default_rng(0), statistics(order), []
    for _ in range(RESAMPLES):
        drawn = random.integers(len(sizes), size=len(sizes))
        counts = sizes[drawn]
        places = np.repeat(starts[drawn] - counts.cumsum() + counts, counts)
        draws.append(statistics(order[places + np.arange(len(places))]))

    figures = {}
    for name, value in estimates.items():
        values = np.array([draw[name] for draw in draws])
        values = values[np.isfinite(values)]
        if len(sizes) < 2 or not len(values) or not math.isfinite(value):
            figures[name] = Figure(value)
        else:
            low, high = np.quantile(values, [_TAIL, 1 - _TAIL]).tolist()
            figures[name] = Figure(value, min(low, value), max(high, value))
    return figures


def _moments(values: Array, patients: Rows) -> tuple[Floats, float, float, int]:
    """The values that count, their mean, that mean's variance, and how many patients gave them."""
    counted = np.isfinite(values)
    known, owners = values[counted].astype(np.float64), patients[np.nonzero(counted)[0]]
    if not len(known):
        return known, math.nan, math.nan, 0
    value = float(known.mean())
    variance = float(np.square(np.bincount(owners, known - value)).sum()) / len(known) ** 2
    return known, value, variance, len(np.unique(owners))
