"""What a graph's tensors hold on sample cases: the facts that quantisation rests on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from triagate.arrays import Array, Floats
from triagate.methods.onnx.graph import Graph, declare
from triagate.runtime.replay import Feed


@dataclass(frozen=True)
class Levels:
    """A real value is `scale` x (level - `zero`), for levels from 0 to 255."""

    scale: float
    zero: int

    @classmethod
    def spanning(cls, low: float, high: float) -> Levels:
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
    """For those of `names` that are float32 and finite.

    A range spans all that was seen. The largest activations are the evidence for a class: cutting
    off one value in 10,000 made a ResNet's error four times as large.
    """
    ends: dict[str, list[tuple[float, float]]] = {name: [] for name in names}
    for arrays in run_each(graph, names, feeds):
        for name, array in zip(names, arrays, strict=True):
            real = array.dtype == np.float32
            ends[name].append((array.min(), array.max()) if real else (np.nan, np.nan))
    return {
        name: Levels.spanning(float(np.min(pairs)), float(np.max(pairs)))
        for name, pairs in ends.items()
        if np.isfinite(pairs).all()
    }


def channel_means(array: Array, axis: int) -> Floats:
    others = tuple(n for n in range(array.ndim) if n != axis % array.ndim)
    return np.asarray(array.mean(axis=others, dtype=np.float64))
