from functools import partial

import numpy as np

from triagate.arrays import Array, Floats, Rows
from triagate.evaluate.judges.base import Figures, Judge, Mark
from triagate.evaluate.judges.findings import aurocs, finding_quality, macro
from triagate.pipeline.gate import Decided
from triagate.stats.intervals import share
from triagate.stats.reliability import surprise
from triagate.stats.resampling import bootstrap, totals


class ClassificationJudge(Judge):
    """`values` is each class's chance, and then the numbers of the call and of the truth.

    `held` and `missed` have one column, for the true class, since there may be thousands.
    """

    forecast = "Confidence in the answer"
    outcome = "Share that was right"
    size = "Set size"
    covers = "cases whose prediction set holds the true class"

    def mark(self, decided: Decided, truth: Array) -> Mark:
        count, true = len(self.classes), int(truth)
        values = np.full(count + 2, np.nan)
        chances, called, held = values[:count], count, []  # an invalid output calls no class
        if answer := decided.result.prediction:
            chances[:] = list(answer["probabilities"].values())
            called, held = int(chances.argmax()), answer["set"]
        values[count:] = called, true
        misses = chances.copy()
        misses[true] -= 1
        return Mark(
            wrong=called != true,
            held=(self.classes[true] in held,),
            missed=(called != true,),
            size=len(held) or np.nan,
            forecasts=(chances[called % count],),
            outcomes=(called == true,),
            nll=surprise(chances[true]),
            # Of two classes it is, by custom, the score of one of them.
            brier=misses @ misses / (2 if count == 2 else 1),
            values=values,
        )

    def quality(self, marks: Mark, patients: Rows) -> Figures:
        count, (called, true) = len(self.classes), marks.values[:, -2:].T.astype(np.intp)

        def statistics(weights: Floats) -> dict[str, Floats]:
            hits, present, calls = (
                totals(numbers, count + 1, weights)[:, :count]
                for numbers in (np.where(called == true, true, count), true, called)
            )
            return {
                "balanced_accuracy": macro(hits / present),
                "macro_f1": macro(2 * hits / (present + calls)),
                "auroc": macro(aurocs(partial(_of_class, marks), count, weights)),
            }

        return {"accuracy": share(~marks.wrong, patients)} | bootstrap(statistics, patients)

    def class_quality(self, marks: Mark, patients: Rows) -> list[Figures]:
        return finding_quality(partial(_of_class, marks), len(self.classes), patients)

    def held_and_missed(self, marks: Mark, column: int) -> tuple[Floats, Floats]:
        present = np.where(marks.values[:, -1] == column, 1, np.nan)
        return marks.held[:, 0] * present, marks.missed[:, 0] * present

    def caption(self, decided: Decided, truth: Array) -> tuple[str, str]:
        answer = decided.result.prediction or {}
        label = answer["label"]
        return f"{label} ({answer['probabilities'][label]:.1%})", self.classes[int(truth)]


def _of_class(marks: Mark, column: int) -> tuple[Floats, Floats, Floats]:
    called, true = (column == marks.values[:, -2:].T).astype(np.float64)
    return marks.values[:, column].copy(), called, true
