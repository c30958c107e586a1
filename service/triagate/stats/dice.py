"""Dice overlap: measured, and predicted without the truth."""

import numpy as np

from triagate.arrays import Flags, Floats

_VOXELS_AT_ONCE = 2**15


def dice(one: Flags, other: Flags) -> float:
    """Two empty masks agree fully."""
    size = np.count_nonzero(one) + np.count_nonzero(other)
    return float(2 * np.count_nonzero(one & other) / size) if size else 1.0


def pairwise_dice(masks: Flags) -> float:
    """The mean over pairs of two or more passes' masks, passes x voxels (Roy et al. 2019).

    Two empty masks score 0, since passes that all overlook a structure are not to look certain.
    """
    shared = np.zeros((len(masks), len(masks)))
    for start in range(0, masks.shape[1], _VOXELS_AT_ONCE):
        inside = masks[:, start : start + _VOXELS_AT_ONCE].astype(np.float32)
        shared += inside @ inside.T
    sizes = np.diag(shared)
    pairs = 2 * shared / np.maximum(sizes[:, None] + sizes, 1)
    return float(pairs[np.triu_indices(len(masks), 1)].mean())


def soft_dice(probabilities: Floats, mask: Flags) -> float:
    """The Dice that one pass expects of its own mask."""
    size = float(probabilities.sum(dtype=np.float64)) + np.count_nonzero(mask)
    return float(2 * probabilities[mask].sum(dtype=np.float64) / max(size, 1))
