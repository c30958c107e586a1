"""Measures of one class against the rest, which classification and multilabel share."""

import math
from collections.abc import Iterable

import numpy as np

from triagate.arrays import Floats, Rows
from triagate.evaluate.judges.base import Figures
from triagate.stats.detection import auroc
from triagate.stats.intervals import bootstrap, share


def macro(values: Iterable[float]) -> float:
    """The mean over the classes that have a value."""
    known = [value for value in values if not math.isnan(value)]
    return float(np.mean(known)) if known else math.nan


def _auroc(values: Floats) -> float:
    """`values` is cases x 3: the chance, the call and the truth."""
    chances, _, true = values[np.isfinite(values).all(axis=1)].T
    return auroc(chances, true > 0)


def macro_auroc(values: Floats) -> float:
    """`values` is cases x 3 x classes."""
    return macro(map(_auroc, np.moveaxis(values, 2, 0)))


def finding_quality(values: Floats, patients: Rows) -> Figures:
    _, called, true = values.T
    return {
        "sensitivity": share(np.where(true == 1, called, np.nan), patients),
        "specificity": share(np.where(true == 0, 1 - called, np.nan), patients),
        "precision": share(np.where(called == 1, true, np.nan), patients),
    } | bootstrap(lambda rows: {"auroc": _auroc(values[rows])}, patients)
