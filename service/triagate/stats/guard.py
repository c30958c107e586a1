"""The unfamiliar-input guard: Mahalanobis distance of hidden features (Lee et al. 2018)."""

import math
from dataclasses import dataclass

import numpy as np

from triagate.arrays import Floats
from triagate.stats.conformal import conformal_cutoff

FAMILIAR_SHARE = 0.99
MAX_AXES = 256
FOLDS = 10


@dataclass(frozen=True)
class Gaussian:
    """A covariance kept as its main axes, plus one variance for all other directions."""

    mean: Floats  # features
    axes: Floats  # features x axes, orthonormal
    variances: Floats  # axes + 1

    def distance(self, features: Floats) -> Floats:
        """Of each row of `features` (cases x features)."""
        centred = features - self.mean
        along = np.square(centred @ self.axes)
        beside = np.maximum(np.square(centred).sum(axis=1) - along.sum(axis=1), 0)
        return np.sqrt(along @ (1 / self.variances[:-1]) + beside / self.variances[-1])


@dataclass(frozen=True)
class GuardFit:
    gaussian: Gaussian
    cutoff: float
    cost: float  # the share of familiar cases expected beyond the cut-off
    distances: Floats  # of each fitted case, from a fit that left it out


def fit_guard(features: Floats) -> GuardFit:
    """Fit on familiar cases (cases x features; finite; two or more).

    A case is closer to a fit that it helped make, so the cut-off comes from out-of-fold distances.
    With too few cases for that quantile, it is the largest of them.
    """
    features = features.astype(np.float64)
    folds = np.arange(len(features)) % FOLDS
    distances = np.empty(len(features))
    for fold in np.unique(folds):
        left_out = folds == fold
        distances[left_out] = _fit(features[~left_out]).distance(features[left_out])
    cutoff, cost = conformal_cutoff(distances, FAMILIAR_SHARE), 1 - FAMILIAR_SHARE
    if math.isinf(cutoff):
        cutoff, cost = float(distances.max()), 1 / (len(distances) + 1)
    return GuardFit(_fit(features), cutoff, cost, distances)


def _fit(features: Floats) -> Gaussian:
    from sklearn.covariance import ledoit_wolf_shrinkage
    from sklearn.utils.extmath import randomized_svd

    cases, width = features.shape
    mean = features.mean(axis=0)
    centred = features - mean
    # Half the cases at most, so that the axes cannot spell out any one case's features.
    count = max(1, min(MAX_AXES, width, cases // 2))
    _, singular, axes = randomized_svd(centred, count, n_iter=2, random_state=0)
    along = singular**2 / cases
    whole = float(np.square(centred).sum()) / cases
    beside = max(whole - along.sum(), 0.0) / max(width - count, 1)
    shrinkage = max(ledoit_wolf_shrinkage(centred, True) if cases > 1 else 1.0, 1e-3)
    variances = (1 - shrinkage) * np.append(along, beside) + shrinkage * whole / width
    return Gaussian(mean, np.ascontiguousarray(axes.T), np.maximum(variances, 1e-12))
