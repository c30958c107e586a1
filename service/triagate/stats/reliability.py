"""Whether stated chances come true as often as they say."""

import math
from typing import Literal

import numpy as np

from triagate.arrays import Array, Floats, Rows

BINS = 15
_SHARES = np.linspace(0, 1, BINS + 1)[1:-1]
Binning = Literal["fixed", "quantile"]


def bins_of(forecasts: Floats, binning: Binning) -> Rows:
    """Each forecast's bin. A bin holds its upper edge, and equal forecasts are never parted."""
    edges = _SHARES if binning == "fixed" else np.sort(forecasts)[_ranks(len(forecasts))]
    return np.searchsorted(edges, forecasts)


def calibration_error(
    forecasts: Floats, outcomes: Floats, binning: Binning, weights: Floats | None = None
) -> Floats:
    """ECE (Naeini et al. 2015), over the pairs in which neither is NaN. A case may have several.

    With `weights`, which is resamples x cases, there is one for each resample.
    """
    known = np.isfinite(forecasts + outcomes)
    order = np.argsort(forecasts[known])
    ranked, cases = forecasts[known][order], np.nonzero(known)[0][order]
    gaps = ranked - outcomes[known][order]

    def error(drawn: Floats) -> float:
        if not (pairs := (counts := drawn[cases]).sum()):
            return math.nan
        edges: Floats = _SHARES
        if binning == "quantile":
            edges = ranked[np.searchsorted(counts.cumsum(), _ranks(int(pairs)), "right")]
        starts = np.unique(np.r_[0, np.searchsorted(ranked, edges, "right")])
        return float(
            np.abs(np.add.reduceat(counts * gaps, starts[starts < len(gaps)])).sum() / pairs
        )

    if weights is None:
        return np.array(error(np.ones(len(forecasts))))
    return np.array([error(drawn) for drawn in np.ascontiguousarray(weights)])


def _ranks(count: int) -> Rows:
    """Of the forecasts at or just under the quantiles, in exact arithmetic."""
    return (count - 1) * np.arange(1, BINS) // BINS


def surprise(chances: Array) -> Floats:
    """The log loss of the chances given to the truth. It stays finite at 0, as scikit-learn's."""
    return np.asarray(-np.log(np.maximum(chances, np.finfo(np.float64).eps)))
