import math

import numpy as np

from triagate import inputs
from triagate.arrays import Array, Rows
from triagate.evaluate.judges.base import Figures, Judge, Mark
from triagate.pipeline.gate import Decided
from triagate.spec import Spec
from triagate.stats.dice import dice
from triagate.stats.intervals import share


class SegmentationJudge(Judge):
    """Reads the masks that a caller gets. `values` is each structure's Dice.

    A caller gets no probability per voxel, so there is no NLL or Brier score, and it is the
    predicted Dice whose calibration is measured.
    """

    forecast = "Predicted Dice"
    outcome = "Measured Dice"
    size = "Outer mask over mask"
    covers = "a structure that its outer mask holds"

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.classes, floor = spec.classes[1:], spec.policy.min_dice
        self._floors = [floor[name] if isinstance(floor, dict) else floor for name in self.classes]

    def mark(self, decided: Decided, truth: Array) -> Mark:
        answer, mask = decided.result.prediction, _read(decided, "mask", truth)
        overlaps, held, sizes, forecasts = np.full((4, len(self.classes)), np.nan)
        for column, name in enumerate(self.classes):
            role = f"outer_mask_{column + 1}" if len(self.classes) > 1 else "outer_mask"
            found, true = mask == column + 1, truth == column + 1
            outer = _read(decided, role, truth) > 0
            overlaps[column] = dice(found, true) if answer else 0.0
            if true.any():
                held[column] = outer[true].mean()
            if found.any():
                sizes[column] = outer.sum() / found.sum()
            if answer:
                forecasts[column] = answer["structures"][name]["predicted_dice"]
        low = overlaps < np.array(self._floors)
        missed = np.where(np.isnan(held), np.nan, low)
        return Mark(
            low.any(), held, missed, sizes, forecasts, overlaps, math.nan, math.nan, overlaps
        )

    def quality(self, marks: Mark, patients: Rows) -> Figures:
        return {"dice": share(marks.values, patients), "above_floor": share(~marks.wrong, patients)}

    def class_quality(self, marks: Mark, patients: Rows) -> list[Figures]:
        return [{"dice": share(overlaps, patients)} for overlaps in marks.values.T]

    def caption(self, decided: Decided, truth: Array) -> tuple[str, str]:
        mark = self.mark(decided, truth)
        expected, measured = (
            ", ".join(f"{value:.2f}" for value in row) for row in (mark.forecasts, mark.values)
        )
        return f"expects Dice {expected}", f"Dice {measured}"

    def drawn(self, decided: Decided, truth: Array) -> list[Array]:
        return [_read(decided, "mask", truth), truth]


def _read(decided: Decided, role: str, like: Array) -> Array:
    if decided.result.prediction is None:
        return np.zeros_like(like)
    return inputs.decode_mask(decided.files[decided.result.files[role]]).reshape(like.shape)
