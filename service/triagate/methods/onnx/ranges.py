"""What a graph's tensors hold on sample cases: the facts that quantisation rests on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from triagate.arrays import Array, Floats
from triagate.methods.onnx.graph import Graph, declare
from triagate.runtime.replay import Feed

# Rare extremes would waste most of the 256 levels, so a range leaves out this share at each end.
_CLIPPED = 1e-5


@dataclass(frozen=True)
class Levels:
    """A real value is `scale` x (level - `zero`), for levels from 0 to 255."""

    scale: float
    zero: int

    @classmethod
    def spanning(cls, low: float, high: float) -> "Levels":
        """Zero is always one of them, since padding and dropout make it."""
        low, high = min(low, 0.0), max(high, 0.0)
        scale = (high - low) / 255 or 1.0
        return cls(scale, round(-low / scale))

    @property
    def inputs(self) -> tuple[Array, Array]:
        """As ONNX operators take them."""
        return np.array(self.scale, np.float32), np.array(self.zero, np.uint8)


def run_each(graph: Graph, names: Sequence[str], feeds: Sequence[Feed]) -> Iterator[list[Array]]:
    """Whatever a feed holds is taken from it, and not computed."""
    graph = graph.copy()
    for name in feeds[0]:
        graph.makers.pop(name, None)
    inputs = [declare(name, array.dtype, array.shape) for name, array in feeds[0].items()]
    return map(graph.runner(inputs, [graph.add("Identity", name) for name in names]), feeds)


def find_levels(graph: Graph, names: Sequence[str], feeds: Sequence[Feed]) -> dict[str, Levels]:
    """For those of `names` that are float32 and finite."""
    tails: dict[str, list[Floats]] = {name: [] for name in names}
    counts = dict.fromkeys(names, 0)
    for arrays in run_each(graph, names, feeds):
        for name, array in zip(names, arrays, strict=True):
            if name in tails and array.dtype == np.float32 and np.isfinite(array).all():
                counts[name] += array.size
                tails[name].append(_tails(array, int(_CLIPPED * array.size * len(feeds)) + 1))
            else:
                tails.pop(name, None)
    levels = {}
    for name, parts in tails.items():
        values, clipped = np.sort(np.concatenate(parts)), int(_CLIPPED * counts[name])
        if name == "input":  # a rare bright spot may be the finding
            clipped = 0
        levels[name] = Levels.spanning(float(values[clipped]), float(values[-1 - clipped]))
    return levels


def channel_means(array: Floats, axis: int) -> Floats:
    others = tuple(n for n in range(array.ndim) if n != axis % array.ndim)
    return np.asarray(array.mean(axis=others, dtype=np.float64))


def _tails(array: Floats, count: int) -> Floats:
    values = np.sort(array, axis=None)
    return values if len(values) <= 2 * count else np.r_[values[:count], values[-count:]]
