import numpy as np

from triagate.arrays import Array, Rows
from triagate.evaluate.judges.base import Figures, Judge, Mark
from triagate.evaluate.judges.findings import finding_quality, macro, macro_auroc
from triagate.pipeline.gate import Decided
from triagate.stats.intervals import bootstrap, share
from triagate.stats.reliability import surprise


class ClassificationJudge(Judge):
    """`values` is 3 x classes: the chances, the call and the truth."""

    forecast = "Confidence in the answer"
    outcome = "Share that was right"
    size = "Set size"
    covers = "cases whose prediction set holds the true class"

    def mark(self, decided: Decided, truth: Array) -> Mark:
        answer, classes, name = decided.result.prediction, self.classes, self.classes[int(truth)]
        answer = answer or {"label": None, "probabilities": {}, "set": []}
        chances = np.array([answer["probabilities"].get(each, np.nan) for each in classes])
        called, true = ([each == one for each in classes] for one in (answer["label"], name))
        wrong = answer["label"] != name
        return Mark(
            wrong=wrong,
            held=np.where(true, name in answer["set"], np.nan),
            missed=np.where(true, wrong, np.nan),
            size=len(answer["set"]) or np.nan,
            forecasts=[chances.max()],
            outcomes=[not wrong],
            nll=surprise(chances[truth]),
            # Of two classes it is, by custom, the score of one of them.
            brier=np.square(chances - true).sum() / (2 if len(classes) == 2 else 1),
            values=[chances, called, true],
        )

    def quality(self, marks: Mark, patients: Rows) -> Figures:
        def statistics(rows: Rows) -> dict[str, float]:
            values = marks.values[rows]
            _, called, true = values.swapaxes(0, 1)
            hits, present = (called * true).sum(axis=0), true.sum(axis=0)
            return {
                "balanced_accuracy": macro(hits / present),
                "macro_f1": macro(2 * hits / (present + called.sum(axis=0))),
                "auroc": macro_auroc(values),
            }

        return {"accuracy": share(~marks.wrong, patients)} | bootstrap(statistics, patients)

    def class_quality(self, marks: Mark, patients: Rows, column: int) -> Figures:
        return finding_quality(marks.values[:, :, column], patients)

    def caption(self, decided: Decided, truth: Array) -> tuple[str, str]:
        answer = decided.result.prediction or {}
        label = answer["label"]
        return f"{label} ({answer['probabilities'][label]:.1%})", self.classes[int(truth)]
