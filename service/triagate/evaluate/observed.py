"""What is kept of cases once the gate has decided them: a few numbers each."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from triagate.arrays import Array, Flags, Floats, Rows
from triagate.cases import Result
from triagate.evaluate.judges import Judge, Mark
from triagate.pipeline.gate import Decided

SCORES = ("score", "total", "aleatoric", "epistemic", "distance")


@dataclass(frozen=True)
class Observed:
    patients: Rows
    accepted: Flags
    reasons: list[list[str]]
    passes: Array
    scores: dict[str, Floats]
    marks: Mark


class Observer:
    def __init__(self, judge: Judge) -> None:
        self._judge = judge
        self._rows: list[tuple[bool, list[str], int, list[float]]] = []
        self._marks: list[Mark] = []

    def add(self, decided: Iterable[Decided], truths: Iterable[Array]) -> None:
        for each, truth in zip(decided, truths, strict=True):
            result = each.result
            accepted = result.decision == "accept"
            self._rows.append((accepted, result.reasons, result.passes, scores_of(result)))
            self._marks.append(self._judge.mark(each, truth))

    def finish(self, patients: Rows) -> Observed:
        accepted, reasons, passes, scores = zip(*self._rows, strict=True)
        wrong, *rest = (np.array(part, np.float64) for part in zip(*self._marks, strict=True))
        marks = Mark(wrong > 0, *rest)
        return Observed(
            patients, np.array(accepted), list(reasons), np.array(passes), by_score(scores), marks
        )


def scores_of(result: Result) -> list[float]:
    parts = result.uncertainty
    values = result.score, parts.total, parts.aleatoric, parts.epistemic, result.distance
    return [math.inf if value is None else value for value in values]


def by_score(rows: Sequence[list[float]]) -> dict[str, Floats]:
    """Infinite, the most suspect, where a case has none."""
    return dict(zip(SCORES, np.array(rows).T, strict=True))


def measured(scores: dict[str, Floats]) -> list[str]:
    """The scores that the bundle's method gives."""
    return [name for name, values in scores.items() if np.isfinite(values).any()]


def subset(marks: Mark, rows: Flags | Rows) -> Mark:
    return Mark(*(part[rows] for part in marks))
