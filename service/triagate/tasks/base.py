"""What every task provides. Arrays run over cases on axis 0."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from triagate.arrays import Array, Flags, Floats
from triagate.errors import BadRequest, SetupError
from triagate.inputs import Decoded, Prepared
from triagate.inputs.sheet import Sheet
from triagate.spec import Section, Spec
from triagate.stats.certify import Risk

Cases = Sequence[Prepared]
Answer = dict[str, Any]
Files = dict[str, bytes]  # by name; the part before the first dot is the file's role

MOST_NAMED = 8


class Calibration(Section):
    temperature: float = 1.0  # from the tuning split
    free_ranks: int = 1  # from the tuning split: how many labels a RAPS set holds unpenalised
    cutoffs: list[float] = []  # conformal, from the certification split


@dataclass(frozen=True)
class Tally:
    """What is kept of some passes: sums over them, and each one's own answer on axis 1."""

    sums: tuple[Floats, ...]
    votes: Array

    @property
    def passes(self) -> int:
        return int(self.votes.shape[1])

    def __add__(self, other: Tally) -> Tally:
        sums = tuple(ours + theirs for ours, theirs in zip(self.sums, other.sums, strict=True))
        return Tally(sums, np.concatenate([self.votes, other.votes], axis=1))

    def __iadd__(self, other: Tally) -> Tally:
        """Uses up this tally, which spares a copy of its maps."""
        for ours, theirs in zip(self.sums, other.sums, strict=True):
            ours += theirs
        return Tally(self.sums, np.concatenate([self.votes, other.votes], axis=1))

    def __getitem__(self, cases: Flags) -> Tally:
        return Tally(tuple(part[cases] for part in self.sums), self.votes[cases])


class Estimate(NamedTuple):
    answer: Floats
    detail: Floats  # whatever else the task needs to describe it
    score: Floats  # what the policy thresholds: lower is safer, and NaN is an invalid output
    agreed: Flags  # the passes gave one answer
    barred: Flags  # an answer of a kind that is never accepted, for the reason `Task.bar`
    total: Floats
    aleatoric: Floats  # NaN, like epistemic, where the method cannot tell them apart
    epistemic: Floats


class Task(ABC):
    spatial: ClassVar[bool] = False  # outputs are maps over the input
    exclusive: ClassVar[bool] = True  # classes exclude each other
    bar: ClassVar[str] = ""

    def __init__(self, spec: Spec, calibration: Calibration) -> None:
        self.spec = spec
        self.calibration = calibration

    # Serving

    @abstractmethod
    def tally(self, outputs: Floats) -> Tally:
        """`outputs` is cases x passes x values, and then any spatial axes."""

    @abstractmethod
    def estimate(self, tally: Tally) -> Estimate: ...

    @abstractmethod
    def predictions(self, estimate: Estimate, cases: Cases) -> list[tuple[Answer, Files]]:
        """Each case's `prediction`, as the reply gives it, and the files that go with it."""

    def nearness(self, estimate: Estimate) -> Floats:
        """Higher where a small change in the outputs is more likely to change the answer."""
        return estimate.score

    def conclusive(self, estimate: Estimate, cases: Cases) -> Flags:
        """Where the conformal set leaves one answer: what the `conformal` rule accepts."""
        return np.zeros(len(cases), dtype=bool)

    # Reviewing

    def question(self) -> dict[str, Any]:
        """What a reader is asked."""
        return {"task": self.spec.task, "classes": self.spec.classes}

    @abstractmethod
    def verdict(self, given: Mapping[str, Any], shown: Decoded | None) -> tuple[Answer, Files]:
        """A reader's answer in its stored form. `shown` is the input of a spatial task."""

    @abstractmethod
    def statements(self, answer: Mapping[str, Any]) -> list[tuple[str, str | float]]:
        """A prediction or a verdict as named values, for a report."""

    def from_cell(self, cell: str, sheet: Sheet) -> dict[str, Any]:
        """A table's cell as `verdict` takes it."""
        raise BadRequest(f"A table cannot hold the truth of a {self.spec.task} case.")

    def contradicts(self, prediction: Answer, verdict: Answer, files: Files) -> bool:
        """Whether the verdict makes the prediction an error, as the certificate means it.

        For a spatial task, `files` has the model's mask as "mask" and the reader's as "verdict".
        """
        return self.statements(prediction) != self.statements(verdict)

    def holds(self, prediction: Answer, verdict: Answer) -> bool:
        """Whether the prediction's set or interval holds the verdict. Not for spatial tasks."""
        return verdict["label"] in prediction["set"]

    # Building

    @property
    def loosest(self) -> float:
        """No score above this is accepted. This one suits a score that is the chance of error.

        The bound is an average, so many easy cases could otherwise pay for accepting a coin toss.
        """
        return min(10 * self.spec.policy.max_error, 0.5)

    @property
    @abstractmethod
    def error(self) -> str:
        """What an error is, to follow "2% of the answers"."""

    @abstractmethod
    def coverage(self, share: str) -> str:
        """What the conformal cut-offs promise, in a sentence or two."""

    @abstractmethod
    def truth(self, label: Any, case: Prepared) -> Array:
        """A data set's label as numbers. Raises BadInput."""

    @abstractmethod
    def check_shape(self, shape: Sequence[int], file: str) -> None:
        """Raise SetupError unless one case's output fits model.toml."""

    @abstractmethod
    def tune(self, outputs: Floats, truth: Sequence[Array]) -> Calibration:
        """Fit on finite outputs of tuning cases. Raises SetupError if they make no sense."""

    def curvature(self, outputs: Floats, truth: Sequence[Array]) -> Floats:
        """The mean Hessian of the log loss in one pass's outputs (cases x values), for Laplace."""
        raise SetupError(f"laplace does not apply to {self.spec.task}.")

    @abstractmethod
    def differs(self, one: Estimate, other: Estimate) -> Flags:
        """Where two estimates of the same cases give different answers."""

    def regret(self, one: Estimate, full: Estimate) -> Floats:
        """How many more errors to expect from `one`'s answer to each case than from `full`'s."""
        return self.differs(one, full) / 2

    @abstractmethod
    def measure(self, estimate: Estimate, cases: Cases, truth: Sequence[Array]) -> Floats:
        """A short row for each labelled case, holding all that `risks` and `conform` need."""

    @abstractmethod
    def risks(self, measures: Floats) -> list[Risk]:
        """What is to be certified. The first is the task's meaning of an error."""

    @abstractmethod
    def conform(self, measures: Floats) -> list[float]:
        """The conformal cut-offs."""


def some(names: Sequence[str], separator: str = ", ") -> str:
    """For a sentence, in which a thousand names would bury the rest."""
    more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return separator.join(names[:MOST_NAMED]) + more


def check_count(shape: Sequence[int], allowed: Sequence[int], file: str, because: str) -> None:
    """For outputs that are one flat list of values."""
    if ([size for size in shape if size != 1] or [1]) not in [[count] for count in allowed]:
        gives = " x ".join(map(str, shape or [1]))
        raise SetupError(f"{file} gives {gives} values for a case, and {because}.")
