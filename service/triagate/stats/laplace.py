"""A last-layer Laplace posterior with Kronecker factors (Kristiadi et al. 2020).

The outputs are linear in the hidden features, so a Gaussian over the last layer's weights gives a
Gaussian over the outputs, whose spread grows where the features are unlike those it was fitted on.
"""

from dataclasses import dataclass

import numpy as np

from triagate.arrays import Floats
from triagate.stats.guard import MAX_AXES


@dataclass(frozen=True)
class Posterior:
    mean: Floats  # features
    axes: Floats  # features x axes
    directions: Floats  # directions x outputs, orthonormal
    variances: Floats  # (axes + 2) x directions: along the axes, beside them, and of the bias

    def spread(self, features: Floats) -> Floats:
        """The outputs' standard deviation along each direction, cases x directions."""
        centred = features - self.mean
        along = np.square(centred @ self.axes)
        beside = np.maximum(np.square(centred).sum(axis=1) - along.sum(axis=1), 0)
        weights = np.column_stack([along, beside, np.ones(len(features))])
        return np.asarray(np.sqrt(weights @ self.variances))


def fit_posterior(features: Floats, outputs: Floats, curvature: Floats) -> Posterior:
    """From cases x features, cases x outputs, and the loss's mean Hessian in the outputs.

    The prior's precision maximises the marginal likelihood (MacKay 1992).
    """
    cases, width = features.shape
    mean = features.mean(axis=0, dtype=np.float64)
    centred = features - mean
    _, singular, axes = np.linalg.svd(centred, full_matrices=False)
    count = max(1, min(MAX_AXES, width, cases // 2))
    beside = np.square(singular[count:]).sum() / max(width - count, 1)
    energy = np.r_[np.square(singular[:count]), beside, cases]
    repeats = np.r_[np.ones(count), width - count, 0]  # the bias is not among the weights below

    # A direction without curvature, such as adding one number to all logits, changes nothing.
    bends, directions = np.linalg.eigh(curvature)
    matters = bends >= 1e-6 * bends.max()
    bends, directions = np.maximum(bends[matters], 0), directions[:, matters]
    precision = np.outer(energy, bends)

    targets = (outputs - outputs.mean(axis=0)) @ directions
    weights = np.linalg.lstsq(centred, targets, rcond=1e-4)[0]
    size = max(float(np.square(weights).sum()), 1e-12)
    prior = weights.size / size
    for _ in range(100):
        determined = float((repeats @ (precision / (precision + prior))).sum())
        prior = max(determined, 1.0) / size
    return Posterior(mean, axes[:count].T.copy(), directions.T.copy(), 1 / (precision + prior))
