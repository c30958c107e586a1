"""How well a score singles out errors or strangers. Higher scores are more suspect.

Nothing here depends on the order of tied rows. Scores may be infinite, and are never NaN.
"""

import math

import numpy as np

from triagate.arrays import Flags, Floats


def auroc(scores: Floats, marked: Flags) -> float:
    """The chance that a marked case outscores another, with ties as halves. NaN without both."""
    others, scores = np.sort(scores[~marked]), np.sort(scores[marked])
    if not len(others) or not len(scores):
        return math.nan
    beaten = np.searchsorted(others, scores, "left") + np.searchsorted(others, scores, "right")
    return float(beaten.mean() / 2 / len(others))


def fpr_at_95(scores: Floats, strange: Flags) -> float:
    """The share of strangers that pass the strictest threshold that keeps 95% of the others."""
    if strange.all() or not strange.any():
        return math.nan
    threshold = np.quantile(scores[~strange], 0.95, method="inverted_cdf")
    return float((scores[strange] <= threshold).mean())


def thresholds(scores: Floats, wrong: Flags) -> tuple[Floats, Floats]:
    """How many cases, and how many errors, are accepted at each distinct score, strict to loose."""
    _, places, counts = np.unique(scores, return_inverse=True, return_counts=True)
    return counts.cumsum().astype(np.float64), np.bincount(places, wrong).cumsum()


def risk_areas(scores: Floats, wrong: Flags) -> tuple[float, float]:
    """AURC (Geifman et al. 2019) and AUGRC (Traub et al. 2024), averaged over orders of ties."""
    accepted, errors = thresholds(scores, wrong)
    steps = np.arange(len(scores) + 1)
    expected = np.interp(steps, np.r_[0, accepted], np.r_[0, errors])
    return float((expected[1:] / steps[1:]).mean()), float(
        np.trapezoid(expected) / len(scores) ** 2
    )
