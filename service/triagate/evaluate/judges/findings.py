"""Measures of one class against the rest, which classification and multilabel share."""

from collections.abc import Callable

import numpy as np

from triagate.arrays import Floats, Rows
from triagate.evaluate.judges.base import Figures
from triagate.stats.detection import auroc
from triagate.stats.intervals import share
from triagate.stats.resampling import bootstrap

# From a class's column to each case's chance of it, the call and the truth. NaN is not known.
OfClass = Callable[[int], tuple[Floats, Floats, Floats]]


def macro(values: Floats) -> Floats:
    """Of resamples x classes, the mean over the classes that have a value."""
    return np.asarray(np.nansum(values, axis=1) / np.isfinite(values).sum(axis=1))


def aurocs(of_class: OfClass, classes: int, weights: Floats) -> Floats:
    """resamples x classes."""
    columns = []
    for chances, _, true in map(of_class, range(classes)):
        known = np.isfinite(chances + true)
        # Selecting every case would copy the weights for nothing.
        counted = weights if known.all() else weights.T[known].T
        columns.append(auroc(chances[known], true[known] > 0, counted))
    return np.column_stack(columns)


def finding_quality(of_class: OfClass, classes: int, patients: Rows) -> list[Figures]:
    areas = bootstrap(
        lambda weights: dict(enumerate(aurocs(of_class, classes, weights).T)), patients
    )
    return [
        {
            "sensitivity": share(np.where(true == 1, called, np.nan), patients),
            "specificity": share(np.where(true == 0, 1 - called, np.nan), patients),
            "precision": share(np.where(called == 1, true, np.nan), patients),
            "auroc": areas[column],
        }
        for column, (_, called, true) in enumerate(map(of_class, range(classes)))
    ]
