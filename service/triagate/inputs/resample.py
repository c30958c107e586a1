"""Resizing one channel, with the outer edges of both grids aligned."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import DTypeLike

from triagate.arrays import Array, Floats

Shape = tuple[int, ...]
Resize = Callable[[Array, Shape], Floats]  # of a plane, to float32


def resized(values: Array, shape: Shape, resize: Resize) -> Floats:
    """A plane or a volume, as a new float32 array in C order."""
    if values.shape == shape:
        return copied(values, np.float32)
    if values.ndim == 2:
        return resize(values, shape)
    # A slice at a time, in the order of memory, so that no full-size float copy is made.
    order = np.argsort([-abs(stride) for stride in values.strides], kind="stable")
    depth, *plane = (shape[axis] for axis in order)
    slices = values.transpose(order)
    result: Floats = np.empty((len(slices), *plane), np.float32)
    for place, one in enumerate(slices):
        result[place] = resize(one, tuple(plane))
    if depth != len(slices):
        thick, result = result, np.empty((depth, *plane), np.float32)
        for row in range(plane[0]):
            result[:, row] = resize(thick[:, row], (depth, plane[1]))
    result = result.transpose(np.argsort(order))
    return result if result.flags.c_contiguous else copied(result, np.float32)


def copied(values: Array, dtype: DTypeLike) -> Array:
    """In C order. NumPy alone misses the cache on every voxel of a transposed volume."""
    nearest_axis = int(np.abs(values.strides).argmin())
    if values.ndim != 3 or nearest_axis == 2:
        return values.astype(dtype, order="C")
    result = np.empty(values.shape, dtype)
    for target, plane in zip(
        *(each.swapaxes(0, 1 - nearest_axis) for each in (result, values)), strict=True
    ):
        target[...] = plane.copy("K")
    return result


def sampled(cubic: bool, plane: Array, shape: Shape) -> Floats:
    """Not antialiased, as OpenCV, MONAI and torch's `interpolate` do it."""
    for axis in (0, 1):
        if plane.shape[axis] != shape[axis]:
            places, weights = _taps(plane.shape[axis], shape[axis], cubic)
            weights = weights[:, :, None] if axis == 0 else weights
            total = np.zeros((shape[0], shape[1] if axis else plane.shape[1]), np.float32)
            for place, weight in zip(places, weights, strict=True):
                total += np.multiply(plane.take(place, axis), weight, dtype=np.float32)
            plane = total
    return plane.astype(np.float32, copy=False)


def nearest(values: Array, shape: Shape) -> Array:
    """Of any type and number of axes."""
    for axis, (old, new) in enumerate(zip(values.shape, shape, strict=True)):
        if old != new:
            values = values.take((2 * np.arange(new) + 1) * old // (2 * new), axis)
    return values


@lru_cache(maxsize=64)
def _taps(old: int, new: int, cubic: bool) -> tuple[Array, Floats]:
    centres = (np.arange(new) + 0.5) * (old / new) - 0.5
    places = np.floor(centres) + np.array([-1, 0, 1, 2] if cubic else [0, 1])[:, None]
    away = np.abs(places - centres)
    weights = 1 - away
    if cubic:  # Keys' kernel, with a = -0.75
        near = (1.25 * away - 2.25) * away**2 + 1
        weights = np.where(away <= 1, near, -0.75 * (away - 1) * (away - 2) ** 2)
    return places.clip(0, old - 1).astype(np.intp), weights.astype(np.float32)
