"""model.toml as a whole: which sections go with which task and method."""

from pathlib import Path
from typing import Self

from pydantic import model_validator

from triagate.choices import TaskName as TaskName
from triagate.spec.base import Name, Section, require, require_distinct
from triagate.spec.data import DataSpec
from triagate.spec.input import InputSpec
from triagate.spec.model import ModelSpec, UncertaintySpec
from triagate.spec.policy import PolicySpec
from triagate.spec.toml import read_toml

_SCORES = ("logits", "probabilities")
OUTPUTS = {
    "classification": (*_SCORES, "evidence"),
    "multilabel": _SCORES,
    "regression": ("mean", "mean_variance", "mean_log_variance", "quantiles", "evidence"),
    "segmentation": _SCORES,
}
_POLICY_KEYS = {
    "classification": ("sets", "class_conditional", "max_miss_rate"),
    "multilabel": ("operating_points", "max_miss_rate", "rule_out"),
    "regression": ("tolerance",),
    "segmentation": ("min_dice", "correct_mask"),
}


class Spec(Section):
    name: Name
    task: TaskName
    classes: list[str] = []  # for segmentation, the background comes first
    model: ModelSpec
    input: InputSpec
    uncertainty: UncertaintySpec
    data: DataSpec
    policy: PolicySpec = PolicySpec()

    @model_validator(mode="after")
    def _fits_task(self) -> Self:
        task, policy = self.task, self.policy
        if task == "regression":
            require(not self.classes, "regression has no classes")
            require(
                policy.tolerance, "regression needs policy.tolerance: the miss that is an error"
            )
        else:
            fewest = 1 if task == "multilabel" else 2
            require(len(self.classes) >= fewest, f"{task} needs {fewest} or more classes")
            require_distinct(self.classes, "classes")
        if task == "segmentation":
            require(policy.min_dice, "segmentation needs policy.min_dice: under it is an error")
            require(self.input.kind != "table", "segmentation needs an image or a volume")
            require(policy.rule != "conformal", 'segmentation has no rule = "conformal"')
            require(len(self.classes) <= 256, "segmentation takes 255 structures at most")
            if isinstance(policy.min_dice, dict):
                unset = [name for name in self.classes[1:] if name not in policy.min_dice]
                require(not unset, f"policy.min_dice has no floor for {unset}")
        require(task == "segmentation" or not self.input.tile, "input.tile is for segmentation")
        outputs = OUTPUTS[task]
        require(self.model.output in outputs, f"model.output for {task} is one of {outputs}")
        for key in {key for keys in _POLICY_KEYS.values() for key in keys} - {*_POLICY_KEYS[task]}:
            unset = getattr(policy, key) == PolicySpec.model_fields[key].default
            require(unset, f"policy.{key} does not apply to {task}")
        for key in ("max_miss_rate", "operating_points", "min_dice"):
            named = self.classes[1:] if key == "min_dice" else self.classes
            for name in values if isinstance(values := getattr(policy, key), dict) else ():
                require(name in named, f"policy.{key} names {name!r}, which is not in {named}")
        return self

    @model_validator(mode="after")
    def _fits_method(self) -> Self:
        method, several = self.uncertainty.method, len(self.model.files) > 1
        require(several or method != "ensemble", "an ensemble needs two or more model.files")
        require(not several or method != "softmax", 'several model.files need method = "ensemble"')
        require(
            self.model.output == "evidence" or method != "evidential",
            'an evidential model has model.output = "evidence"',
        )
        require(
            self.model.output != "evidence" or method not in ("softmax", "laplace"),
            'model.output = "evidence" needs method = "evidential"',
        )
        require(
            method != "laplace" or self.task != "segmentation",
            "laplace does not apply to segmentation; use mc_dropout, ensemble or tta",
        )
        one_pass = method == "softmax" and not self.uncertainty.augmentations
        require(
            not one_pass or not (self.policy.max_aleatoric or self.policy.max_epistemic),
            "one pass cannot tell aleatoric from epistemic uncertainty: use policy.max_total",
        )
        for name in self.uncertainty.augmentations:
            require(self.input.kind != "table", "augmentations are for images and volumes")
            require("dflip" not in name or self.input.kind != "image", "dflip is for volumes")
            square = len(set(self.input.shape[-2:])) == 1
            turns = "rot90" in name or "rot270" in name
            require(square or not turns, f"{name} needs an input as high as it is wide")
        return self


def read_spec(path: Path) -> Spec:
    return read_toml(path, Spec)
