"""What the user says about a model, and what its files say."""

from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import ValidationError

from triagate.errors import SetupError
from triagate.runtime.plan import NoiseKind
from triagate.spec import InputSpec, describe_errors
from triagate.spec.model import Method, Output
from triagate.spec.root import TaskName


@dataclass(frozen=True)
class Choices:
    """Each outranks the model's own files."""

    arch: str = ""
    runtime: Literal["onnx", "torch"] = "onnx"
    name: str = ""
    task: TaskName | None = None
    classes: list[str] = field(default_factory=list)
    output: Output | None = None
    output_name: str = ""
    method: Method | None = None
    held_out: bool = False
    input: dict[str, Any] = field(default_factory=dict)  # keys of [input]


@dataclass
class Facts:
    """About one model. They are filled in as it is opened, run and converted."""

    input: dict[str, Any] = field(default_factory=dict)
    input_known: bool = False  # whether the model came with its preprocessing, and ours matches
    input_note: str = "The model does not say how its inputs were prepared."
    task: TaskName | None = None
    classes: list[str] = field(default_factory=list)
    output: Output | None = None
    output_note: str = ""
    arch: str = ""
    file: str = ""  # relative to model.toml
    output_shape: list[int] = field(default_factory=list)
    noise: set[NoiseKind] = field(default_factory=set)


def settle_input(facts: Facts, choices: Choices) -> InputSpec:
    """Lay the user's keys over the model's."""
    keys = {} if "columns" in choices.input else dict(facts.input)
    if keys.get("channels") != choices.input.get("channels", keys.get("channels")):
        keys = {key: value for key, value in keys.items() if key not in ("mean", "std")}
    if keys and any(keys.get(key) != value for key, value in choices.input.items()):
        facts.input_known, facts.input_note = False, "In part from the command line."
    keys |= choices.input
    if "size" not in keys and "columns" not in keys:
        raise SetupError(
            "The model does not state its input. Give --size (such as 224, or 32x48x32 for a "
            "volume) and --channels, or --columns for a table."
        )
    kind = "table" if "columns" in keys else "volume" if len(keys["size"]) == 3 else "image"
    usual: dict[str, Any] = {"mean": [0.0], "std": [1.0]}
    if kind != "table":
        usual = {"size": keys["size"], "channels": 1, **usual}
    if kind == "volume":
        usual |= {"orientation": "RAS", "intensity": "zscore"}
    facts.input = {"kind": kind} | usual | keys
    try:
        return InputSpec(**facts.input)
    except ValidationError as error:
        raise SetupError(f"The input is not possible: {describe_errors(error.errors())}") from None
