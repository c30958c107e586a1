"""Judging bundles on labelled cases that they have not seen."""

from triagate.evaluate.steps import evaluate

__all__ = ["evaluate"]
