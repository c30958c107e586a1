"""What every judge provides."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

from triagate.arrays import Array, Floats, Rows
from triagate.pipeline.gate import Decided
from triagate.spec import Spec
from triagate.stats.intervals import Figure
from triagate.tasks import task_for

Figures = dict[str, Figure]


class Mark(NamedTuple):
    """Of one case or, stacked on a first axis, of many. NaN is whatever does not apply.

    A case with an invalid output is wrong and not covered, and has no forecast.
    """

    wrong: Any  # an error, as the certificate means it
    held: Any  # for each class that is truly there: how much of it the set or interval holds
    missed: Any  # for each class that is there: whether the answer misses it
    size: Any  # of the set or interval
    forecasts: Any  # what the model expected, in 0..1
    outcomes: Any  # and what came of each
    nll: Any
    brier: Any
    values: Any  # whatever else the judge's `quality` needs


class Judge(ABC):
    # For the report: what these mean for the task.
    forecast: ClassVar[str]
    outcome: ClassVar[str]
    size: ClassVar[str]
    covers: ClassVar[str]  # to follow "the share of"

    def __init__(self, spec: Spec) -> None:
        self.spec, self.task = spec, task_for(spec)
        self.classes = spec.classes  # the columns of `held` and `missed`

    @abstractmethod
    def mark(self, decided: Decided, truth: Array) -> Mark: ...

    @abstractmethod
    def quality(self, marks: Mark, patients: Rows) -> Figures:
        """The task's usual measures. The first is its headline."""

    def class_quality(self, marks: Mark, patients: Rows) -> list[Figures]:
        return [{} for _ in self.classes]

    def held_and_missed(self, marks: Mark, column: int) -> tuple[Floats, Floats]:
        """Of one class, and NaN in the cases that do not have it."""
        return marks.held[:, column], marks.missed[:, column]

    @abstractmethod
    def caption(self, decided: Decided, truth: Array) -> tuple[str, str]:
        """A valid answer and the truth, in a few words each."""

    def drawn(self, decided: Decided, truth: Array) -> list[Array]:
        """Where a valid answer and the truth are masks: those two, on the input's own grid."""
        return []
