"""The schema of model.toml."""

import difflib
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from triagate.errors import SetupError

DEFAULT_PASSES = 20

Share = Annotated[float, Field(gt=0, lt=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Finite = Annotated[float, Field(allow_inf_nan=False)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._@-]*$", max_length=64)]


def plain(name: str) -> str:
    """A class or column name without the differences that people do not mean."""
    return " ".join(name.replace("_", " ").split()).casefold()


def _require(condition: object, message: str) -> None:
    if not condition:
        raise ValueError(message)


def _require_distinct(names: list[str], key: str) -> None:
    distinct = {plain(name) for name in names} - {""}
    _require(len(distinct) == len(names), f"{key} must differ by more than case and spacing")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, ser_json_inf_nan="strings")

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                close = difflib.get_close_matches(key, cls.model_fields, n=1)
                known = ", ".join(cls.model_fields)
                hint = f"did you mean {close[0]!r}?" if close else f"the keys are {known}"
                raise ValueError(f"unknown key {key!r}; {hint}")
        return values


class ModelSpec(Section):
    files: list[str] = Field(min_length=1)
    output: Literal["logits", "probabilities"]
    output_name: str | None = None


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
            _require(self.columns, "a table needs columns, in the order that the model takes them")
            _require(not self.size, "size is for images; a table has columns")
            _require_distinct(self.columns, "columns")
        else:
            _require(len(self.size) == 2, "an image needs size = [height, width]")
            _require(not self.columns, "columns is for tables; an image has a size")
            _require(
                max(self.mean, default=0) <= 1,
                "mean and std apply to pixel values in 0..1: divide both by 255",
            )
        count, unit = self.shape[0], "column" if self.kind == "table" else "channel"
        _require(
            {len(self.mean), len(self.std)} <= {1, count},
            f"mean and std need one value, or one for each {unit} ({count})",
        )
        return self


class UncertaintySpec(Section):
    method: Literal["mc_dropout", "ensemble", "softmax"]
    passes: int | None = Field(default=None, ge=2, le=1000)
    seed: int = 0


class DataSpec(Section):
    held_out: bool
    file_column: str = "file"
    label_column: str = "label"
    patient_column: str | None = None

    @model_validator(mode="after")
    def _held_out(self) -> Self:
        _require(
            self.held_out,
            "held_out must be true: data that any member of the model was trained on gives a "
            "false certificate. Build on labelled cases that training never saw",
        )
        return self


class PolicySpec(Section):
    rule: Literal["certified"] = "certified"
    max_error: Share = 0.02
    confidence: Share = 0.95
    coverage: Share = 0.95
    audit_rate: float = Field(default=0.05, ge=0, le=1)


class Spec(Section):
    name: Name
    task: Literal["classification"]
    classes: list[str] = Field(min_length=2)
    model: ModelSpec
    input: InputSpec
    uncertainty: UncertaintySpec
    data: DataSpec
    policy: PolicySpec = PolicySpec()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        _require_distinct(self.classes, "classes")
        method, files = self.uncertainty.method, self.model.files
        _require(len(set(files)) == len(files), "model.files lists one file twice")
        if method == "ensemble":
            _require(len(files) > 1, "an ensemble needs two or more model.files")
        elif method == "softmax":
            _require(len(files) == 1, 'several model.files need method = "ensemble"')
        if method != "mc_dropout":
            _require(
                self.uncertainty.passes is None,
                f"uncertainty.passes does not apply to {method}: remove it",
            )
        return self


def read_spec(path: Path) -> Spec:
    try:
        return Spec.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SetupError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise SetupError(f"{path} is not valid TOML: {error}.") from None
    except ValidationError as error:
        raise SetupError(f"{path}: {describe_errors(error.errors())}") from None


def describe_errors(errors: Any) -> str:
    """Pydantic's findings as one message, without the values that it would quote."""
    findings = []
    for error in errors[:5]:
        place = ".".join(str(part) for part in error["loc"])
        text = error["msg"].removeprefix("Value error, ")
        if error["type"] == "missing":
            findings.append(f"{place} is missing")
        else:
            findings.append(f"{place}: {text}" if place else text)
    message = "; ".join(findings)
    return message if message.endswith("?") else message + "."
