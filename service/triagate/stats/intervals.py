"""95% intervals in which a patient, and not a case, is the independent unit.

`patients` numbers each case's patient. NaN among values means that the case does not count.
"""

import math
from dataclasses import dataclass

import numpy as np

from triagate.arrays import Array, Floats, Rows

TAIL = 0.025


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
    if ((known == 0) | (known == 1)).all():
        size = min(size, len(known))
    hits, misses = value * size, (1 - value) * size
    return Figure(
        value,
        float(betaincinv(hits, misses + 1, TAIL)) if hits else 0.0,
        float(betaincinv(hits + 1, misses, 1 - TAIL)) if misses else 1.0,
    )


def mean(values: Array, patients: Rows, least: float = 0.0) -> Figure:
    """Student's interval, for values that cannot be under `least`."""
    from scipy.special import stdtrit

    _, value, variance, count = _moments(values, patients)
    if count < 2:
        return Figure(value)
    reach = float(stdtrit(count - 1, 1 - TAIL)) * math.sqrt(variance * count / (count - 1))
    return Figure(value, max(least, value - reach), value + reach)


def _moments(values: Array, patients: Rows) -> tuple[Floats, float, float, int]:
    """The values that count, their mean, that mean's variance, and how many patients gave them."""
    counted = np.isfinite(values)
    known, owners = values[counted].astype(np.float64), patients[np.nonzero(counted)[0]]
    if not len(known):
        return known, math.nan, math.nan, 0
    value = float(known.mean())
    variance = float(np.square(np.bincount(owners, known - value)).sum()) / len(known) ** 2
    return known, value, variance, int(np.count_nonzero(np.bincount(owners)))
