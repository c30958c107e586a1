"""What a model's outputs mean. Nothing above this package branches on the task."""

from triagate.spec import Spec
from triagate.tasks.base import Calibration, Estimate, Tally, Task
from triagate.tasks.classification import Classification

__all__ = ["Calibration", "Estimate", "Tally", "Task", "task_for"]

_TASKS: dict[str, type[Task]] = {"classification": Classification}


def task_for(spec: Spec, calibration: Calibration | None = None) -> Task:
    return _TASKS[spec.task](spec, calibration or Calibration())
