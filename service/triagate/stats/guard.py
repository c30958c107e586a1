"""The unfamiliar-input guard: Mahalanobis distances (Lee et al. 2018)."""

import math
from dataclasses import dataclass, replace

import numpy as np

from triagate.arrays import Floats
from triagate.stats.conformal import conformal_cutoff

FAMILIAR_SHARE = 0.99
MAX_AXES = 256
FOLDS = 10
_WORTH_THREADS = 2**22  # values


@dataclass(frozen=True)
class Gaussian:
    """A covariance kept as its main axes, plus one variance for all other directions."""

    mean: Floats  # features
    units: Floats  # features
    axes: Floats  # features x axes, orthonormal
    variances: Floats  # axes + 1

    def distance(self, features: Floats) -> Floats:
        """Of each row of `features` (cases x features)."""
        centred, precisions = (features - self.mean) / self.units, 1 / self.variances
        # As if every direction had the variance of the others, and then put right along the axes.
        squared = np.vecdot(centred, centred) * precisions[-1]
        squared += np.square(centred @ self.axes) @ (precisions[:-1] - precisions[-1])
        return np.asarray(np.sqrt(np.maximum(squared, 0)))


@dataclass(frozen=True)
class Familiar:
    """The cases that a bundle knows, in two views. A case is as far as it is in either."""

    hidden: Gaussian
    outline: Gaussian

    def distance(self, hidden: Floats, outline: Floats) -> Floats:
        return np.maximum(self.hidden.distance(hidden), self.outline.distance(outline))


@dataclass(frozen=True)
class GuardFit:
    familiar: Familiar
    cutoff: float
    cost: float  # the share of familiar cases expected beyond the cut-off
    distances: Floats  # of each fitted case, from a fit that left it out


def fit_guard(hidden: Floats, outline: Floats) -> GuardFit:
    """Fit on two views (cases x features) of two or more familiar cases, all finite.

    A case is closer to a fit that it helped make, so the cut-off comes from out-of-fold distances.
    With too few cases for that quantile, it is the largest of them.
    """
    import scipy.linalg  # noqa: F401 (a library must be loaded before it can be limited)
    from threadpoolctl import threadpool_limits

    spread = outline.std(axis=0)
    # NumPy and SciPy each have a pool of threads, and on small matrices the two only spin.
    with threadpool_limits(None if hidden.size > _WORTH_THREADS else 1):
        first, first_distances = _fit_view(hidden, np.ones(hidden.shape[1]))
        second, second_distances = _fit_view(outline, np.where(spread > 0, spread, 1.0))
    distances = np.maximum(first_distances, second_distances)
    cutoff, cost = conformal_cutoff(distances, FAMILIAR_SHARE), 1 - FAMILIAR_SHARE
    if math.isinf(cutoff):
        cutoff, cost = float(distances.max()), 1 / (len(distances) + 1)
    return GuardFit(Familiar(first, second), cutoff, cost, distances)


def _fit_view(features: Floats, units: Floats) -> tuple[Gaussian, Floats]:
    """Distances are scaled so that in any view 95% of the familiar cases lie within 1."""
    features = features.astype(np.float64)
    folds = np.arange(len(features)) % FOLDS
    distances = np.empty(len(features))
    for fold in np.unique(folds):
        left_out = folds == fold
        distances[left_out] = _fit(features[~left_out], units).distance(features[left_out])
    reach = float(np.quantile(distances, 0.95)) or 1.0
    gaussian = _fit(features, units)
    return replace(gaussian, variances=gaussian.variances * reach**2), distances / reach


def _fit(features: Floats, units: Floats) -> Gaussian:
    from sklearn.covariance import ledoit_wolf_shrinkage
    from sklearn.utils.extmath import randomized_svd

    cases, width = features.shape
    mean = features.mean(axis=0)
    centred = (features - mean) / units
    # Half the cases at most, so that the axes cannot spell out any one case's features.
    count = max(1, min(MAX_AXES, width, cases // 2))
    _, singular, axes = randomized_svd(centred, count, n_iter=2, random_state=0)
    along = singular**2 / cases
    whole = float(np.square(centred).sum()) / cases
    beside = max(whole - along.sum(), 0.0) / max(width - count, 1)
    shrinkage = max(ledoit_wolf_shrinkage(centred, True) if cases > 1 else 1.0, 1e-3)
    variances = (1 - shrinkage) * np.append(along, beside) + shrinkage * whole / width
    return Gaussian(mean, units, np.ascontiguousarray(axes.T), np.maximum(variances, 1e-12))
