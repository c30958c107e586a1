"""What the float32 network holds where each layer of a reduced one is to be fitted."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from triagate.arrays import Floats
from triagate.methods.onnx.graph import Graph
from triagate.methods.onnx.places import Places, made_at, some_places
from triagate.methods.onnx.ranges import run_each
from triagate.runtime.replay import Feed

_HELD_VALUES = 2**26  # past this, a deep network is run again for its later layers


class Lesson(NamedTuple):
    goal: str  # the tensor that the layer makes, or adds to
    rectified: bool  # a ReLU follows, so any negative value will do for another
    places: list[Places]  # for each feed
    wanted: Floats


class Lessons:
    """`counts` has the number of places for each layer, by what it makes and in order."""

    def __init__(
        self, teacher: Graph, outputs: Sequence[str], counts: dict[str, int], feeds: Sequence[Feed]
    ) -> None:
        self._teacher, self._outputs, self._counts, self._feeds = teacher, outputs, counts, feeds
        self._ready: dict[str, Lesson] = {}
        sums = {name: self._sum(name) for name in counts}
        names = list(dict.fromkeys([*sums, *sums.values()]))
        arrays = dict(zip(names, next(run_each(teacher, names, feeds)), strict=True))
        self._goals = {
            name: total if arrays[total].shape == arrays[name].shape else name
            for name, total in sums.items()
        }
        self._values = {
            name: min(count * arrays[name].shape[self._axis(name)], arrays[name].size * len(feeds))
            for name, count in counts.items()
        }

    def take(self, name: str) -> Lesson | None:
        """None for a layer that the teacher does not have."""
        if name in self._counts and name not in self._ready:
            self._ready.clear()
            self._prepare(self._from(name))
        return self._ready.pop(name, None)

    def _prepare(self, names: list[str]) -> None:
        totals = np.cumsum([self._values[name] for name in names])
        names = names[: max(1, int((totals <= _HELD_VALUES).sum()))]
        teacher, random = self._teacher, np.random.default_rng(0)
        places: dict[str, list[Places]] = {name: [] for name in names}
        wanted: dict[str, list[Floats]] = {name: [] for name in names}
        for arrays in run_each(teacher, [self._goals[name] for name in names], self._feeds):
            for name, array in zip(names, arrays, strict=True):
                layer, most = teacher.makers[name], -(-self._counts[name] // len(self._feeds))
                places[name].append(some_places(layer, array, most, random))
                wanted[name].append(made_at(layer, array, places[name][-1]))
        for name in names:
            reader = teacher.lone_reader(goal := self._goals[name], self._outputs)
            rectified = reader is not None and reader.op_type == "Relu"
            values = np.concatenate(wanted.pop(name))
            self._ready[name] = Lesson(goal, rectified, places[name], values)

    def _sum(self, name: str) -> str:
        """The last layer before a residual sum answers for all of it."""
        reader = self._teacher.lone_reader(name, self._outputs)
        if reader is None or reader.op_type != "Add":
            return name
        earlier = {node.output[0] for node in self._teacher.nodes(reader.output)}
        return reader.output[0] if earlier.isdisjoint(self._from(name)[1:]) else name

    def _from(self, name: str) -> list[str]:
        names = list(self._counts)
        return names[names.index(name) :]

    def _axis(self, name: str) -> int:
        return 1 if self._teacher.makers[name].op_type == "Conv" else -1
