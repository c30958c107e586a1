"""A short description of an input that owes nothing to the model.

A network keeps only what its task needs, so its hidden features can make a flat grey image, or an
ultrasound, look like any X-ray. The guard therefore looks at the input itself as well.
"""

import math
from functools import lru_cache

import numpy as np

from triagate.arrays import Floats

_CELLS = {2: 7, 3: 4}  # along each axis of an image's, or a volume's, thumbnail
_FLOOR = 1e-3


def outline(tensors: Floats) -> Floats:
    """A table's row as it is. For an image: brightness, contrast, grain and a thumbnail.

    Every case pays for this, and NumPy's `mean` and `std` take longer to call than a small image
    takes to sum.
    """
    if tensors.ndim == 2:
        return tensors
    cases, channels, *size = tensors.shape
    flat, count = tensors.reshape(cases, channels, -1), math.prod(size)
    brightness = flat.sum(axis=2) / count
    scratch = flat - brightness[:, :, None]
    contrast = np.sqrt(np.square(scratch, out=scratch).sum(axis=2) / count) + _FLOOR
    steps = np.subtract(flat[:, :, 1:], flat[:, :, :-1], out=scratch[:, :, 1:])
    np.abs(scratch, out=scratch)
    grain = steps.sum(axis=2) / (count - 1) + _FLOOR

    thumbnail = tensors.reshape(cases, -1, size[-1]) @ _pooling(size[-1], _CELLS[len(size)])
    for length in reversed(size[:-1]):
        rows = thumbnail.reshape(-1, length, thumbnail.shape[2])
        pooled = _pooling(length, _CELLS[len(size)]).T @ rows
        thumbnail = pooled.reshape(cases, -1, pooled[0].size)
    if channels == 1:
        layout = (thumbnail[:, 0] - brightness) / contrast
    else:
        layout = (thumbnail - brightness[:, :, None]).sum(axis=1) / contrast.sum(axis=1)[:, None]
    return np.concatenate([brightness, np.log(contrast), np.log(grain), layout], axis=1)


@lru_cache(maxsize=64)
def _pooling(length: int, most: int) -> Floats:
    """length x cells: each cell's sum, over the mean size of a cell."""
    cells = min(most, length)
    owners = np.searchsorted(np.arange(cells) * length // cells, np.arange(length), "right") - 1
    return np.eye(cells, dtype=np.float32)[owners] * np.float32(cells / length)
