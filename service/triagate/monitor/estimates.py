"""Coverage and error, with their confidence sequences, from counts of labels."""

import math

import numpy as np
from msgspec import Struct

from triagate.arrays import Floats
from triagate.monitor import cohorts
from triagate.monitor.cohorts import ALL, COLUMNS, Table
from triagate.stats.sequence import weighted_rate

CONFIDENCE = 0.95


class Estimate(Struct):
    """NaN where nothing is known. `worst` and `best` give every missing label one outcome."""

    value: float
    low: float
    high: float
    best: float
    worst: float
    labels: int


class Group(Struct):
    kind: str  # all, predicted, true or site
    name: str
    coverage: Estimate
    accepted_error: Estimate
    miss_rate: Estimate | None  # of a true class: the share that is accepted and wrong


def estimate(table: Table, audit_rate: float) -> list[Group]:
    """The first group is all cases. `audit_rate` is the bundle's own, which is the lowest."""
    names = sorted({ALL, *table})
    keys = sorted({"deferred", *table.get(ALL, ())})
    empty = [0] * COLUMNS
    counts = np.array([[table.get(name, {}).get(key, empty) for key in keys] for name in names])
    chances = np.array([1.0 if key == "deferred" else float(key) for key in keys])
    accepted = np.array([key != "deferred" for key in keys])
    if not audit_rate:  # deferred cases alone say nothing of the rest
        counts, audit_rate = 0 * counts, 1.0

    column = np.moveaxis(counts, -1, 0).astype(np.float64)
    disputed, right, wrong = (column[n] for n in (cohorts.DISPUTED, cohorts.RIGHT, cohorts.WRONG))
    missing = column[cohorts.WAITING] + column[cohorts.UNUSABLE]
    # A case without a label could be of any true class.
    by_truth = np.array([name.startswith("true:") for name in names])
    missing[by_truth], disputed[by_truth] = missing[0], disputed[0]

    def rates(bad: Floats, good: Floats, among: Floats | int, of_good: bool) -> list[Estimate]:
        parts = bad * among, good * among, disputed * among, missing * among
        return _estimates(*parts, chances, audit_rate, of_good)

    columns = (
        rates(column[cohorts.MISSED], column[cohorts.COVERED], 1, True),
        rates(wrong, right, accepted, False),
        rates(wrong * accepted, right + wrong * ~accepted, 1, False),
    )
    groups = []
    for group, coverage, error, miss_rate in zip(names, *columns, strict=True):
        kind, _, name = group.partition(":")
        groups.append(Group(kind, name, coverage, error, miss_rate if kind == "true" else None))
    return groups


def _estimates(
    bad: Floats,
    good: Floats,
    disputed: Floats,
    missing: Floats,
    chances: Floats,
    least_chance: float,
    of_good: bool,
) -> list[Estimate]:
    """A disputed audit counts as bad in the value, until it settles."""
    unknown = disputed + missing
    rate = weighted_rate(bad, good, unknown, chances, least_chance, CONFIDENCE)
    bad_weight, good_weight, disputed_weight, unknown_weight = (
        part @ (1 / chances) for part in (bad, good, disputed, unknown)
    )
    with np.errstate(invalid="ignore"):
        value = (bad_weight + disputed_weight) / (bad_weight + good_weight + disputed_weight)
        best = bad_weight / (bad_weight + good_weight + unknown_weight)
        worst = 1 - good_weight / (bad_weight + good_weight + unknown_weight)
    figures = np.column_stack([value, rate.low, rate.high, best, worst])
    if of_good:
        figures = 1 - figures[:, [0, 2, 1, 3, 4]]
    labels = (bad + good).sum(axis=1)
    figures[labels == 0] = math.nan
    return [
        Estimate(*row, labels=int(count))  # type: ignore[misc]
        for row, count in zip(figures.tolist(), labels, strict=True)
    ]
