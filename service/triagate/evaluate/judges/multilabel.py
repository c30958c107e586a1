from functools import partial

import numpy as np

from triagate.arrays import Array, Floats, Rows
from triagate.evaluate.judges.base import Figures, Judge, Mark
from triagate.evaluate.judges.findings import aurocs, finding_quality, macro
from triagate.pipeline.gate import Decided
from triagate.spec import Spec
from triagate.stats.intervals import share
from triagate.stats.reliability import surprise
from triagate.stats.resampling import bootstrap


class MultilabelJudge(Judge):
    """`values` is 3 x the findings that count: the chances, the calls and the truth.

    As in the certificate, a label that is not known counts as an error. No other measure uses it.
    """

    forecast = "Stated chance of a finding"
    outcome = "Share that was present"
    size = "Findings listed"
    covers = "present findings that are listed as possible"

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.classes = self.task.question()["counted"]
        self._columns = np.flatnonzero(np.isin(spec.classes, self.classes))
        self._places = {name: place for place, name in enumerate(self.classes)}

    def mark(self, decided: Decided, truth: Array) -> Mark:
        served, true = decided.result.prediction, truth[self._columns]
        answer = served or {"findings": [], "probabilities": {}, "possible": []}
        chances = np.array([answer["probabilities"].get(name, np.nan) for name in self.classes])
        called, listed = np.zeros((2, len(self.classes)), dtype=bool)
        called[[self._places[name] for name in answer["findings"]]] = True
        listed[[self._places[name] for name in answer["possible"]]] = True
        missed = ~called & (true != 0)
        return Mark(
            wrong=not served or (called != true).any(),
            held=np.where(true == 1, listed, np.nan),
            missed=np.where(missed | (true == 1), missed, np.nan),
            size=listed.sum() if served else np.nan,
            forecasts=chances,
            outcomes=true,
            nll=surprise(true * chances + (1 - true) * (1 - chances)),
            brier=np.square(chances - true),
            values=[chances, called, true],
        )

    def quality(self, marks: Mark, patients: Rows) -> Figures:
        def area(weights: Floats) -> dict[str, Floats]:
            return {"auroc": macro(aurocs(partial(_of_class, marks), len(self.classes), weights))}

        _, called, true = marks.values.swapaxes(0, 1)
        return bootstrap(area, patients) | {
            "exact_match": share(~marks.wrong, patients),
            "sensitivity": share(np.where(true == 1, called, np.nan), patients),
            "specificity": share(np.where(true == 0, 1 - called, np.nan), patients),
        }

    def class_quality(self, marks: Mark, patients: Rows) -> list[Figures]:
        return finding_quality(partial(_of_class, marks), len(self.classes), patients)

    def caption(self, decided: Decided, truth: Array) -> tuple[str, str]:
        said = (decided.result.prediction or {})["findings"]
        labels = zip(self.classes, truth[self._columns], strict=True)
        true = [name if label == 1 else f"{name} unknown" for name, label in labels if label != 0]
        return ", ".join(said) or "no finding", ", ".join(true) or "no finding"


def _of_class(marks: Mark, column: int) -> tuple[Floats, Floats, Floats]:
    chances, called, true = marks.values[:, :, column].T.copy()
    return chances, called, true
