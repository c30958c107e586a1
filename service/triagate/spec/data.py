"""[data]: how the labelled data is laid out."""

from typing import Literal, Self

from pydantic import model_validator

from triagate.spec.base import Section, require, require_distinct

Meaning = Literal["negative", "positive", "unknown"]


class DataSpec(Section):
    held_out: bool
    join: Literal["file", "sop_uid", "series_uid", "accession", "row"] = "file"
    file_column: str = "file"  # holds what `join` names
    label_column: str = "label"
    patient_column: str | None = None
    subgroup_columns: list[str] = []

    # For multilabel
    label_columns: list[str] = []  # one for each class, where they are not named after it
    no_finding: list[str] = ["No Finding", "none", "normal"]
    other_findings: list[str] = []  # may be listed, and are not among the model's classes
    blank: Meaning | None = None
    minus_one: Meaning | None = None

    @model_validator(mode="after")
    def _held_out(self) -> Self:
        require(
            self.held_out,
            "held_out must be true: data that any member of the model was trained on gives a "
            "false certificate. Build on labelled cases that training never saw",
        )
        require_distinct(self.label_columns, "label_columns")
        return self
