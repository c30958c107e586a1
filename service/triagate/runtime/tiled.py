"""A member that covers a large image or volume with overlapping tiles.

Only one tile's activations exist at a time. Tiles are blended with Gaussian weights, since a
network is least sure at a tile's edge.
"""

import itertools
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from triagate.arrays import Floats
from triagate.runtime.network import Member, State

_SIGMA = 1 / 8  # of a tile's side
_LEAST_WEIGHT = 1e-3


class Tiled:
    def __init__(self, inner: Member, tile: Sequence[int], overlap: float) -> None:
        self._inner, self._tile, self._overlap = inner, tile, overlap
        self.device = inner.device
        offsets = [(np.arange(side) - (side - 1) / 2) / (_SIGMA * side) for side in tile]
        bell = reduce(np.multiply.outer, [np.exp(-np.square(offset) / 2) for offset in offsets])
        self._weight = np.maximum(bell, _LEAST_WEIGHT).astype(np.float32)

    def start(self, tensors: Floats) -> State:
        return [tensors[None]]

    def run(self, state: State, draws: range) -> tuple[Floats, Floats]:
        """The features are the mean of the tiles'."""
        tensors = state[0][0]
        size = tensors.shape[2:]
        blended, weights, features = None, np.zeros(size, dtype=np.float32), []
        window: Any
        for window in windows(size, self._tile, self._overlap):
            tile = np.ascontiguousarray(tensors[:, :, *window])
            outputs, hidden = self._inner.run(self._inner.start(tile), draws)
            outputs = outputs.reshape(*outputs.shape[:2], -1, *self._tile)
            if blended is None:
                blended = np.zeros((*outputs.shape[:3], *size), dtype=np.float32)
            blended[..., *window] += outputs * self._weight
            weights[window] += self._weight
            features.append(hidden)
        assert blended is not None
        blended /= weights
        return blended.reshape(*blended.shape[:2], -1), np.mean(features, axis=0)


def windows(size: Sequence[int], tile: Sequence[int], overlap: float) -> list[tuple[slice, ...]]:
    """The last tile along each axis is moved back to end at the edge."""
    axes = []
    for length, side in zip(size, tile, strict=True):
        starts = [*range(0, length - side, max(int(side * (1 - overlap)), 1)), length - side]
        axes.append([slice(start, start + side) for start in starts])
    return list(itertools.product(*axes))
