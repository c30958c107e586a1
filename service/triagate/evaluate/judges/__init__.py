"""All that `evaluate` knows of each task: how to mark a served answer against the truth."""

from triagate.evaluate.judges.base import Judge, Mark
from triagate.evaluate.judges.classification import ClassificationJudge
from triagate.evaluate.judges.multilabel import MultilabelJudge
from triagate.evaluate.judges.regression import RegressionJudge
from triagate.evaluate.judges.segmentation import SegmentationJudge
from triagate.spec import Spec

__all__ = ["Judge", "Mark", "judge_for"]

_JUDGES: dict[str, type[Judge]] = {
    "classification": ClassificationJudge,
    "multilabel": MultilabelJudge,
    "regression": RegressionJudge,
    "segmentation": SegmentationJudge,
}


def judge_for(spec: Spec) -> Judge:
    return _JUDGES[spec.task](spec)
