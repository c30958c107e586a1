"""What a model's outputs mean. Nothing above this package branches on the task."""

from triagate.spec import Spec
from triagate.tasks.base import Calibration, Cases, Estimate, Files, Tally, Task
from triagate.tasks.classification import Classification
from triagate.tasks.multilabel import Multilabel
from triagate.tasks.regression import Regression
from triagate.tasks.segmentation import Segmentation

__all__ = ["Calibration", "Cases", "Estimate", "Files", "Tally", "Task", "task_for"]

_TASKS: dict[str, type[Task]] = {
    "classification": Classification,
    "multilabel": Multilabel,
    "regression": Regression,
    "segmentation": Segmentation,
}


def task_for(spec: Spec, calibration: Calibration | None = None) -> Task:
    return _TASKS[spec.task](spec, calibration or Calibration())
