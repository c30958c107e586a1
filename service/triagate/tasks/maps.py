"""Maps over an image or volume, handled in pieces: a CT has 80 million voxels."""

from collections.abc import Callable, Iterator

import numpy as np

from triagate.arrays import Array, Floats
from triagate.inputs import Grid

_BLOCK_VALUES = 2**16  # with its temporaries, a block stays in the processor's cache
_SHORTEST_RUN = 1024


def blocks(values: Array) -> Iterator[slice]:
    """Runs of voxels that cover the last axis."""
    voxels = values.shape[-1]
    step = max(_SHORTEST_RUN, _BLOCK_VALUES * voxels // values.size)
    return (slice(start, start + step) for start in range(0, voxels, step))


def likeliest(chances: Iterator[Floats]) -> Array:
    """argmax over two or more classes' maps, which NumPy does slowly and in 8 bytes a voxel."""
    best, chance = next(chances), next(chances)
    labels = (chance > best).view(np.uint8)
    for number, following in enumerate(chances, start=2):
        best, chance = np.maximum(best, chance), following
        np.putmask(labels, chance > best, number)
    return labels


def labels_of(probabilities: Floats, axis: int) -> Array:
    return likeliest(iter(np.moveaxis(probabilities, axis, 0)))


def restored_mask(
    probabilities: Floats, grid: Grid, keep: Callable[[int, Floats], Array]
) -> tuple[Array, list[Array]]:
    """The mask on the input's own grid, and what `keep` takes from each structure's map there.

    Classes are restored one by one, so that memory does not grow with their number.
    """
    kept = []

    def restore(number: int, chances: Floats) -> Floats:
        if not np.isfinite(chances.max()):
            chances = np.nan_to_num(chances)
        # What a crop cut away is background.
        whole: Floats = grid.restore(chances[None], [0.0 if number else 1.0])[0]
        if number:
            kept.append(keep(number, whole))
        return whole

    return likeliest(restore(*each) for each in enumerate(probabilities)), kept


def restored_share(nats: Floats, grid: Grid, classes: int) -> Floats:
    """An uncertainty map on the input's own grid, as a share of the most that it could be."""
    share: Floats = grid.restore(nats[None], [0.0])[0]
    for block in blocks(flat := share.reshape(-1)):
        # Further digits are noise, which would make the file large and slow to compress.
        flat[block] = np.rint((flat[block] / np.float32(np.log(classes))).clip(0, 1) * 1024) / 1024
    return share
