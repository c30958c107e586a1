"""[data]: how the labelled data is laid out."""

from typing import Self

from pydantic import model_validator

from triagate.spec.base import Section, require


class DataSpec(Section):
    held_out: bool
    file_column: str = "file"
    label_column: str = "label"
    patient_column: str | None = None

    @model_validator(mode="after")
    def _held_out(self) -> Self:
        require(
            self.held_out,
            "held_out must be true: data that any member of the model was trained on gives a "
            "false certificate. Build on labelled cases that training never saw",
        )
        return self
