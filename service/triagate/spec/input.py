"""[input]: what a case is, and how it becomes the model's tensor."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from triagate.spec.base import Finite, Positive, Section, require, require_distinct


class InputSpec(Section):
    kind: Literal["image", "table"]
    size: list[Annotated[int, Field(gt=0, le=16384)]] = []
    channels: Literal[1, 3] = 1
    columns: list[str] = []
    mean: list[Finite] = [0.0]
    std: list[Positive] = [1.0]

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one case's tensor."""
        return (len(self.columns),) if self.kind == "table" else (self.channels, *self.size)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.kind == "table":
            require(self.columns, "a table needs columns, in the order that the model takes them")
            require(not self.size, "size is for images; a table has columns")
            require_distinct(self.columns, "columns")
        else:
            require(len(self.size) == 2, "an image needs size = [height, width]")
            require(not self.columns, "columns is for tables; an image has a size")
            require(
                max(self.mean, default=0) <= 1,
                "mean and std apply to pixel values in 0..1: divide both by 255",
            )
        count, unit = self.shape[0], "column" if self.kind == "table" else "channel"
        require(
            {len(self.mean), len(self.std)} <= {1, count},
            f"mean and std need one value, or one for each {unit} ({count})",
        )
        return self
