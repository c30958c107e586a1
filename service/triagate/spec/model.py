"""[model] and [uncertainty]: the network, and where its passes come from."""

import re
from typing import Literal, Self

from pydantic import Field, model_validator

from triagate.choices import Method as Method
from triagate.spec.base import Section, Share, require

DEFAULT_PASSES = 20
SAMPLED = ("mc_dropout", "bayesian", "laplace")

Output = Literal[
    "logits", "probabilities", "evidence", "mean", "mean_variance", "mean_log_variance", "quantiles"
]

_NUMBER = r"[+-]?\d+(\.\d+)?"
_AUGMENTATION = re.compile(
    rf"[hvd]flip|rot(90|180|270)|(rotate|brightness|contrast):{_NUMBER}|shift:[+-]?\d+,[+-]?\d+"
)


class ModelSpec(Section):
    files: list[str] = Field(min_length=1)
    output: Output
    output_name: str | None = None
    runtime: Literal["onnx", "torch"] = "onnx"
    arch: list[str] = []  # for torch: one architecture, or one for each file

    @model_validator(mode="before")
    @classmethod
    def _one_arch(cls, values: object) -> object:
        if isinstance(values, dict) and isinstance(values.get("arch"), str):
            return values | {"arch": [values["arch"]]}
        return values

    @model_validator(mode="after")
    def _complete(self) -> Self:
        require(len(set(self.files)) == len(self.files), "files lists one file twice")
        if self.runtime == "torch":
            enough = len(self.arch) in (1, len(self.files))
            require(enough, "torch needs arch: one architecture, or one for each file")
        else:
            require(not self.arch, 'arch is for runtime = "torch"')
        return self


class UncertaintySpec(Section):
    method: Method
    passes: int | None = Field(default=None, ge=2, le=1000)
    seed: int = 0
    augmentations: list[str] = []
    insert_dropout: Share | None = None  # the rate, before the last layer

    @model_validator(mode="after")
    def _applies(self) -> Self:
        method = self.method
        require(self.passes is None or method in SAMPLED, f"passes does not apply to {method}")
        require(self.augmentations or method != "tta", "tta needs a list of augmentations")
        require(
            self.insert_dropout is None or method == "mc_dropout",
            'insert_dropout needs method = "mc_dropout"',
        )
        for name in self.augmentations:
            require(
                all(map(_AUGMENTATION.fullmatch, name.split("&"))),
                f"unknown augmentation {name!r}; use hflip, vflip, dflip, rot90, rot180, rot270, "
                "rotate:DEGREES, shift:DOWN,RIGHT, brightness:CHANGE or contrast:FACTOR, "
                "alone or joined by &",
            )
        return self
