import re
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import typer

from triagate.errors import SetupError


def _text(help: str) -> Any:
    return typer.Option(help=help, show_default=False)


def init(
    models: Annotated[
        list[str],
        typer.Argument(
            metavar="MODEL...",
            help="An ONNX file, a checkpoint, or a timm or Hugging Face name or folder. "
            "Several make an ensemble.",
        ),
    ],
    arch: Annotated[
        str,
        _text("A checkpoint's architecture: torchvision:NAME, timm:NAME or model.py:function."),
    ] = "",
    runtime: Annotated[
        Literal["onnx", "torch"], typer.Option(help="Export to ONNX, or serve with torch itself.")
    ] = "onnx",
    out: Annotated[Path, typer.Option(help="The folder to write to, or a .toml file.")] = Path(),
    name: Annotated[str, _text("What the service will call the model.")] = "",
    task: Annotated[str, _text("classification, multilabel, regression or segmentation.")] = "",
    classes: Annotated[str, _text("Their names, in the model's order, with commas.")] = "",
    output: Annotated[str, _text("What the model gives: logits, probabilities, mean, ...")] = "",
    output_name: Annotated[str, _text("Which output to read, if an ONNX file has several.")] = "",
    method: Annotated[str, _text("The source of uncertainty: mc_dropout, laplace, tta, ...")] = "",
    size: Annotated[str, _text("Of the input: 224, HEIGHTxWIDTH or DEPTHxHEIGHTxWIDTH.")] = "",
    channels: Annotated[int | None, typer.Option(help="Of the input.")] = None,
    mean: Annotated[str, _text("Subtracted from pixel values in 0..1, with commas.")] = "",
    std: Annotated[str, _text("What they are then divided by, with commas.")] = "",
    columns: Annotated[str, _text("A table's columns, in the model's order, with commas.")] = "",
    held_out: Annotated[
        bool, typer.Option("--held-out", help="The model never trained on what you will build on.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace files at --out.")] = False,
) -> None:
    """Write a commented model.toml for a model."""
    from triagate.onboarding import steps
    from triagate.onboarding.facts import Choices
    from triagate.spec.model import Method, Output
    from triagate.spec.root import TaskName

    sides = _numbers("--size", re.sub("[xX\u00d7]", ",", size), int)
    keys = {
        "size": sides * 2 if len(sides) == 1 else sides,
        "channels": channels,
        "mean": _numbers("--mean", mean, float),
        "std": _numbers("--std", std, float),
        "columns": _items(columns),
    }
    choices = Choices(
        arch=arch,
        runtime=runtime,
        name=name,
        task=_one_of("--task", task, TaskName),
        classes=_items(classes),
        output=_one_of("--output", output, Output),
        output_name=output_name,
        method=_one_of("--method", method, Method),
        held_out=held_out,
        input={key: value for key, value in keys.items() if value not in (None, [])},
    )
    toml = out if out.suffix == ".toml" else out / "model.toml"
    draft = steps.init(models, toml, choices, force)
    print(f"Wrote {toml}.")
    for heading, items in (("To do before building", draft.todo), ("To confirm", draft.confirm)):
        if items:
            print(f"\n{heading}:", *items, sep="\n  ")
    print(f"\nThen: triagate build {toml} --data DATA --out BUNDLE")


def _one_of(option: str, text: str, choices: Any) -> Any:
    """Typer could check this, but every command would then wait for the schema's import."""
    if text and text not in get_args(choices):
        raise SetupError(f"{option} is one of {', '.join(get_args(choices))}.")
    return text or None


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")] if text else []


def _numbers(option: str, text: str, kind: type[int] | type[float]) -> list[float]:
    try:
        return [kind(item) for item in _items(text)]
    except ValueError:
        raise SetupError(f"{option} takes numbers; see `triagate init --help`.") from None
