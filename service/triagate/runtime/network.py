"""Every method as a trunk plus T fixed passes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from triagate.arrays import Array, Flags, Floats

State = list[Array]  # what a trunk leaves for the passes; axis 1 runs over cases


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

    @property
    def device(self) -> str:
        return self.members[0].device


class Passes:
    """A batch part-way through its passes. No trunk runs twice, or before it is needed."""

    features: Floats  # of pass 0, for every case that began

    def __init__(self, network: Network, tensors: Floats) -> None:
        self._members = network.members
        self._tensors = tensors
        self._states: dict[int, State] = {}
        self.done = 0

    def advance(self, passes: int) -> Iterator[Floats]:
        """Run until `passes` are done. Yields their outputs, as cases x some passes x values."""
        count = len(self._members)
        for turn, member in enumerate(self._members):
            draws = range(len(range(turn, self.done, count)), len(range(turn, passes, count)))
            if not draws:
                continue
            if turn not in self._states:
                self._states[turn] = member.start(self._tensors)
            outputs, features = member.run(self._states[turn], draws)
            if turn == 0 and self.done == 0:
                self.features = features
            yield outputs
        self.done = passes

    def keep(self, cases: Flags) -> None:
        """Drop the other cases from later passes."""
        self._tensors = self._tensors[cases]
        for state in self._states.values():
            state[:] = [array[:, cases] for array in state]
