"""Closed choices that `triagate --help` lists. They stand apart from `spec`, a slow import."""

from typing import Literal

Method = Literal["softmax", "mc_dropout", "ensemble", "tta", "bayesian", "laplace", "evidential"]
TaskName = Literal["classification", "multilabel", "regression", "segmentation"]
