"""A short description of an input that owes nothing to the model.

A network keeps only what its task needs, so its hidden features can make a flat grey image, or an
ultrasound, look like any X-ray. The guard therefore looks at the input itself as well.
"""

import numpy as np

from triagate.arrays import Floats

_CELLS = {2: 7, 3: 4}  # along each axis of an image's, or a volume's, thumbnail
_FLOOR = 1e-3


def outline(tensors: Floats) -> Floats:
    """A table's row as it is. For an image: brightness, contrast, grain and a thumbnail."""
    if tensors.ndim == 2:
        return tensors
    cases, channels, *size = tensors.shape
    flat = tensors.reshape(cases, channels, -1)
    brightness, contrast = flat.mean(axis=2), flat.std(axis=2) + _FLOOR
    grain = np.abs(np.diff(flat, axis=2)).mean(axis=2) + _FLOOR
    thumbnail = tensors.mean(axis=1)
    for axis, length in enumerate(size, start=1):
        cells = min(_CELLS[len(size)], length)
        thumbnail = np.add.reduceat(thumbnail, np.arange(cells) * length // cells, axis=axis)
    layout = thumbnail.reshape(cases, -1) * (thumbnail[0].size / flat.shape[2])
    layout = (layout - brightness.mean(axis=1)[:, None]) / contrast.mean(axis=1)[:, None]
    return np.hstack([brightness, np.log(contrast), np.log(grain), layout])
