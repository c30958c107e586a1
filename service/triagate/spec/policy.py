"""[policy]: what counts as an error, and when a case is accepted."""

from typing import Literal, Self

from pydantic import Field, model_validator

from triagate.spec.base import Positive, Section, Share, require


class PolicySpec(Section):
    rule: Literal["certified", "conformal", "threshold"] = "certified"
    max_error: Share = 0.02
    confidence: Share = 0.95
    coverage: Share = 0.95
    audit_rate: float = Field(default=0.05, ge=0, le=1)

    # rule = "threshold"
    max_total: Positive | None = None
    max_aleatoric: Positive | None = None
    max_epistemic: Positive | None = None

    # Classes and findings
    sets: Literal["lac", "aps", "raps"] = "lac"
    class_conditional: bool = False
    max_miss_rate: dict[str, Share] = {}
    operating_points: dict[str, Share] = {}
    rule_out: bool = False

    tolerance: Positive | None = None  # regression
    min_dice: Share | dict[str, Share] | None = None  # segmentation
    correct_mask: bool = False  # a reader starts from the model's mask, and so is not blind

    @model_validator(mode="after")
    def _limits(self) -> Self:
        limited = any([self.max_total, self.max_aleatoric, self.max_epistemic])
        require(
            limited == (self.rule == "threshold"),
            'rule = "threshold" goes with max_total, max_aleatoric or max_epistemic',
        )
        require(
            not self.max_miss_rate or self.rule == "certified",
            'max_miss_rate needs rule = "certified"',
        )
        return self
