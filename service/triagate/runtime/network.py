"""Every method as a trunk plus T fixed passes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from triagate.arrays import Array, Flags, Floats

State = list[Array]  # what a trunk leaves for the passes; axis 1 runs over cases

_MAP_VALUES = 2**24  # of output at a time, unless one pass alone has more


class Member(Protocol):
    """One network on some runtime."""

    device: str

    def start(self, tensors: Floats) -> State:
        """Run the trunk."""

    def run(self, state: State, draws: range) -> tuple[Floats, Floats]:
        """The outputs (cases x draws x values), and the first draw's hidden features."""


@dataclass(frozen=True)
class Network:
    """Members take turns: pass t is draw t // members of member t % members."""

    members: Sequence[Member]
    passes: int
    maps: int = 0  # how many maps over the input a pass gives, at most; 0 for a flat output

    @property
    def device(self) -> str:
        return self.members[0].device


class Passes:
    """A batch part-way through its passes. No trunk runs twice, or before it is needed."""

    features: Floats  # of pass 0, for every case that began

    def __init__(self, network: Network, tensors: Floats) -> None:
        self._network = network
        self._tensors = tensors
        self._states: dict[int, State] = {}
        self.done = 0

    def advance(self, passes: int) -> Iterator[Floats]:
        """Run until `passes` are done.

        Yields their outputs, as cases x some passes x values and then any spatial axes.
        """
        members, maps = self._network.members, self._network.maps
        cases, size = len(self._tensors), self._tensors.shape[2:] if maps else ()
        step = max(1, _MAP_VALUES // (cases * maps * math.prod(size))) if maps else passes
        count = len(members)
        for turn, member in enumerate(members[:passes]):
            first, last = len(range(turn, self.done, count)), len(range(turn, passes, count))
            for draw in range(first, last, step):
                if turn not in self._states:
                    self._states[turn] = member.start(self._tensors)
                draws = range(draw, min(draw + step, last))
                outputs, features = member.run(self._states[turn], draws)
                if turn == draw == 0:
                    self.features = features
                yield outputs.reshape(cases, len(draws), -1, *size)
            if last == len(range(turn, self._network.passes, count)):
                self._states.pop(turn, None)
        self.done = passes

    def keep(self, cases: Flags) -> None:
        """Drop the other cases from later passes."""
        self._tensors = self._tensors[cases]
        for state in self._states.values():
            state[:] = [array[:, cases] for array in state]
