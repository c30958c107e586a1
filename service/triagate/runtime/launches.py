"""Cutting a batch and its draws into launches that suit the device."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

import numpy as np

from triagate.arrays import Array

Cases = slice | Array
Launch = Callable[[Cases], list[Array]]  # its results have the cases on one axis


@dataclass(frozen=True)
class Limits:
    read: int  # the values that a launch reads
    width: int  # the values in its largest tensor
    sizes: tuple[int, ...] = ()  # if given, the only numbers of cases that a launch may have

    def rows(self, read: int, width: int) -> int:
        return max(1, min(self.read // read, self.width // width))


# On a CPU, small launches that stay in cache beat large ones. On a GPU, each new shape is slow.
LIMITS = {"cpu": Limits(2**16, 2**18), "cuda": Limits(2**26, 2**27, (1, 4, 16, 64))}
UNLIMITED = Limits(2**60, 2**60)
ONE_ROW = Limits(1, 1)


def rows_for_weights(size: int, width: int) -> int:
    """On a CPU, `size` bytes of weights that do not fit in cache are best read once for many."""
    return min(16, 2**20 // width) if size > max(2**21, 32 * width) else 1


class Launcher:
    def __init__(self, sizes: tuple[int, ...]) -> None:
        self._sizes = sizes
        self._warm: set[Hashable] = set()

    def run(self, launch: Launch, kind: Hashable, count: int, most: int, axis: int) -> list[Array]:
        """Run `count` cases, `most` at a time. Launches of one `kind` differ only in size."""
        most = max(most, 1)
        if self._sizes:
            parts = self._padded(launch, kind, count, most)
        else:
            parts = [launch(slice(part.start, part.stop)) for part in cut(range(count), most)]
        real = (*[slice(None)] * axis, slice(count))
        return [joined(list(arrays), axis)[real] for arrays in zip(*parts, strict=True)]

    def _padded(self, launch: Launch, kind: Hashable, count: int, most: int) -> list[list[Array]]:
        """The last launch repeats a case, up to the next size."""
        sizes = [size for size in self._sizes if size <= most]
        if kind not in self._warm:
            # All at once, so that one run of a stage is enough to warm it.
            self._warm.add(kind)
            for size in reversed(sizes):
                launch(np.arange(size) % count)
        parts = []
        for part in cut(range(count), sizes[-1]):
            size = next(size for size in sizes if size >= len(part))
            parts.append(launch(np.minimum(np.arange(size) + part.start, part.stop - 1)))
        return parts


def cut(whole: range, most: int) -> list[range]:
    return [whole[start : start + most] for start in range(0, len(whole), most)]


def joined(arrays: list[Array], axis: int) -> Array:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis)
