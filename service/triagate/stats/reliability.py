"""Whether stated chances come true as often as they say."""

import math
from typing import Literal

import numpy as np

from triagate.arrays import Array, Floats, Rows

BINS = 15
Binning = Literal["fixed", "quantile"]


def bins_of(forecasts: Floats, binning: Binning) -> Rows:
    """Each forecast's bin. A bin holds its upper edge, and equal forecasts are never parted."""
    edges = np.linspace(0, 1, BINS + 1)[1:-1]
    return np.searchsorted(
        edges if binning == "fixed" else np.quantile(forecasts, edges), forecasts
    )


def calibration_error(forecasts: Floats, outcomes: Floats, binning: Binning) -> float:
    """ECE (Naeini et al. 2015), over the pairs in which neither is NaN."""
    known = np.isfinite(forecasts + outcomes)
    if not known.any():
        return math.nan
    gaps = np.bincount(bins_of(forecasts[known], binning), (forecasts - outcomes)[known])
    return float(np.abs(gaps).sum() / known.sum())


def surprise(chances: Array) -> Floats:
    """The log loss of the chances given to the truth. It stays finite at 0, as scikit-learn's."""
    return np.asarray(-np.log(np.maximum(chances, np.finfo(np.float64).eps)))
