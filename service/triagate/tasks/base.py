"""What every task provides. Arrays run over cases on axis 0."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from triagate.arrays import Array, Flags, Floats
from triagate.spec import Section, Spec
from triagate.stats.certify import Risk


class Calibration(Section):
    temperature: float = 1.0  # from the tuning split
    cutoffs: list[float] = []  # conformal, from the certification split


@dataclass(frozen=True)
class Tally:
    """What is kept of some passes: sums over them, and each one's own answer on axis 1."""

    sums: tuple[Floats, ...]
    votes: Array

    @property
    def passes(self) -> int:
        return int(self.votes.shape[1])

    def __add__(self, other: "Tally") -> "Tally":
        sums = tuple(ours + theirs for ours, theirs in zip(self.sums, other.sums, strict=True))
        return Tally(sums, np.concatenate([self.votes, other.votes], axis=1))

    def __getitem__(self, cases: Flags) -> "Tally":
        return Tally(tuple(part[cases] for part in self.sums), self.votes[cases])


class Estimate(NamedTuple):
    answer: Floats
    score: Floats  # what the policy thresholds: lower is safer, and NaN is an invalid output
    agreed: Flags  # the passes gave one answer
    total: Floats
    aleatoric: Floats  # NaN, like epistemic, where the method cannot tell them apart
    epistemic: Floats


class Task(ABC):
    def __init__(self, spec: Spec, calibration: Calibration) -> None:
        self.spec = spec
        self.calibration = calibration

    # Serving

    @abstractmethod
    def tally(self, outputs: Floats) -> Tally:
        """`outputs` is cases x passes x values."""

    @abstractmethod
    def estimate(self, tally: Tally) -> Estimate: ...

    @abstractmethod
    def predictions(self, estimate: Estimate) -> list[dict[str, Any]]:
        """Each case's `prediction`, as the reply gives it."""

    @abstractmethod
    def question(self) -> dict[str, Any]:
        """What a reader is asked."""

    @abstractmethod
    def verdict(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """A reader's answer in its stored form. Raises BadRequest."""

    # Building

    @property
    def loosest(self) -> float:
        """No score above this is accepted, whatever the average would allow."""
        return math.inf

    @abstractmethod
    def truth(self, label: Any) -> Array:
        """A data set's label as numbers. Raises BadInput."""

    @abstractmethod
    def check_shape(self, shape: Sequence[int], file: str) -> None:
        """Raise SetupError unless one case's output fits model.toml."""

    @abstractmethod
    def tune(self, batches: Iterable[tuple[Floats, Array]]) -> Calibration:
        """Fit on the tuning split's outputs and truths. Raises SetupError if they make no sense."""

    @abstractmethod
    def differs(self, one: Estimate, other: Estimate) -> Flags:
        """Where two estimates of the same cases give different answers."""

    @abstractmethod
    def measure(self, estimate: Estimate, truth: Array) -> Floats:
        """A short row for each labelled case, holding all that `risks` and `conform` need."""

    @abstractmethod
    def risks(self, measures: Floats) -> list[Risk]:
        """What is to be certified. The first is the task's meaning of an error."""

    @abstractmethod
    def conform(self, measures: Floats) -> list[float]:
        """The conformal cut-offs."""
