"""Antialiased resizing of a plane, as Pillow and torchvision do it, but as matrix products.

Each block of new rows is a small matrix times a strip of old ones. Only that strip is ever held
as floats, so it stays in the cache. Floats are what lets a deep image and its 8-bit twin agree.
"""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np

from triagate.arrays import Array, Floats
from triagate.inputs.resample import Shape

_STRIP = 96  # old rows that a block moves on by, about
_BLOCK = (4, 32)  # the fewest and most new rows in a block
_ROW_BY_ROW = 24  # from this reduction on, BLAS would spend longer on packing a strip than on sums
_WIDE = 256  # columns; with fewer, a call for each row costs more than that
_LONGEST_SIDE = 2**14  # past this the matrices would take more memory than the image


def _cubic(away: Array) -> Array:
    """Keys' kernel, with a = -0.5."""
    away = np.abs(away)
    far = np.where(away < 2, -0.5 * (away - 1) * (away - 2) ** 2, 0)
    return np.asarray(np.where(away < 1, (1.5 * away - 2.5) * away**2 + 1, far))


# By model.toml's name: how far each kernel reaches, its shape, and its number in Pillow.
_KERNELS: dict[str, tuple[float, Callable[[Array], Array], int]] = {
    "area": (0.5, lambda away: 1.0 * ((away > -0.5) & (away <= 0.5)), 4),
    "bilinear": (1, lambda away: np.maximum(1 - np.abs(away), 0), 2),
    "bicubic": (2, _cubic, 3),
    "lanczos": (3, lambda away: np.sinc(away) * np.sinc(away / 3) * (np.abs(away) < 3), 1),
}


def filtered(kernel: str, plane: Array, shape: Shape) -> Floats:
    if max(*plane.shape, *shape) > _LONGEST_SIDE:
        from PIL import Image

        picture = Image.fromarray(np.asarray(plane, np.float32, order="C"))
        return np.array(picture.resize((shape[1], shape[0]), _KERNELS[kernel][2]))
    return np.ascontiguousarray(_rows(kernel, _rows(kernel, plane, shape[0]).T, shape[1]).T)


def _rows(kernel: str, plane: Array, new: int) -> Floats:
    if len(plane) == new:
        return plane.astype(np.float32)
    starts, weights = _matrices(kernel, len(plane), new, plane.shape[1] >= _WIDE)
    blocks, size, span = weights.shape
    result = np.empty((blocks, size, plane.shape[1]), np.float32)
    strips = _ring(plane, starts, span) if size == 1 else (plane[n : n + span] for n in starts)
    for strip, matrix, target in zip(strips, weights, result, strict=True):
        np.matmul(matrix, strip.astype(np.float32, copy=False), out=target)
    return result.reshape(blocks * size, -1)[:new]


def _ring(plane: Array, starts: list[int], span: int) -> Iterator[Floats]:
    """Strips that overlap by half, with each row converted once: row n lies at n % span."""
    ring, end = np.empty((span, plane.shape[1]), np.float32), 0
    for start in starts:
        first, end = max(start, end), start + span
        place = first % span
        turn = min(end, first + span - place)
        ring[place : place + turn - first] = plane[first:turn]
        ring[: end - turn] = plane[turn:end]
        yield ring


@lru_cache(maxsize=256)
def _matrices(kernel: str, old: int, new: int, wide: bool) -> tuple[list[int], Floats]:
    """The first old row of each block's strip, and blocks x new rows x old rows of weights."""
    reach, shape, _ = _KERNELS[kernel]
    scale = old / new
    stretch = max(scale, 1)
    size = min(new, _BLOCK[1], max(_BLOCK[0], round(_STRIP / scale)))
    size = 1 if wide and scale > _ROW_BY_ROW else size
    rows = np.minimum(np.arange(math.ceil(new / size) * size), new - 1)
    centres = ((rows + 0.5) * scale).reshape(-1, size, 1)
    firsts, ends = (np.floor(centres + side * reach * stretch + 0.5) for side in (-1, 1))
    span = min(old, int((ends[:, -1] - firsts[:, 0]).max()))
    starts = firsts[:, :1].clip(0, old - span)
    places = starts + (np.arange(span) - starts * (size == 1)) % span  # as `_ring` holds them
    weights = shape((places - centres + 0.5) * (1 / stretch))
    weights *= (places >= firsts) & (places < ends)
    weights /= weights.sum(axis=2, keepdims=True)
    return starts.astype(int).ravel().tolist(), weights.astype(np.float32)
