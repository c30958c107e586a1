"""From a model and labelled cases to a certified bundle."""

from triagate.build.steps import build

__all__ = ["build"]
