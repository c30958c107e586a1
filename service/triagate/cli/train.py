from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from triagate.choices import Method, TaskName
from triagate.cli.options import SplitOption


def train(
    data: Annotated[Path, typer.Option(help="Labelled cases, in any layout that build takes.")],
    out: Annotated[Path, typer.Option(help="The folder to write the model and model.toml to.")],
    split: SplitOption = None,
    method: Annotated[Method, typer.Option(help="Where uncertainty comes from.")] = "mc_dropout",
    task: Annotated[TaskName | None, typer.Option(help="Default: from the labels.")] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="A key of model.toml, such as policy.tolerance=0.5 or 'input.size=[64,64]'. "
            "Repeat it for more.",
        ),
    ] = None,
    hold_out: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="Share of patients left for build: 0.4; 0 with --split."),
    ] = None,
    epochs: Annotated[int, typer.Option(min=1, help="Rounds through the data.")] = 30,
    members: Annotated[int, typer.Option(min=2, max=100, help="Of an ensemble.")] = 3,
    symmetry: Annotated[
        Literal["none", "mirror", "all"],
        typer.Option(
            help="What keeps a label true: flipping the last axis, or all flips and turns."
        ),
    ] = "none",
    seed: Annotated[int, typer.Option(min=0, max=2**32, help="Of weights and batches.")] = 0,
) -> None:
    """Train a small reference model, and write its model.toml."""
    import shlex

    from triagate import training
    from triagate.cli.progress import TerminalProgress
    from triagate.training.recipe import merged

    chosen = {"uncertainty": {"method": method}} | ({"task": task} if task else {})
    stated = merged(chosen, *map(_setting, settings or []))
    recipe = training.Recipe(stated, hold_out, epochs, members, symmetry, seed)
    progress = TerminalProgress(quiet_output=False)
    trained = training.train(data, out, recipe, split=split, progress=progress)
    if trained.held_out:
        cases = f"the {trained.held_out:,} that were held out (build leaves out the rest)"
        source = [str(data), *(["--split", split] if split else [])]
    else:
        cases = "patients that training never saw"
        source = [str(data), "--split", "val"] if split == "train" else ["HELD_OUT_DATA"]
    command = ["build", str(trained.model_toml), "--data", *source, "--out", str(out / "bundle")]
    progress.say(
        f"Wrote {trained.model_toml}, trained on {trained.cases:,} cases. Check its [policy], "
        f"then certify it on {cases}:\n\n  triagate {shlex.join(command)}"
    )


def _setting(text: str) -> dict[str, Any]:
    import json
    import tomllib

    key, equals, value = text.partition("=")
    # A shell takes the quotes off a word.
    word = [] if value.lstrip().startswith(("[", "{")) else [json.dumps(value, ensure_ascii=False)]
    for written in [value, *word] if equals else []:
        try:
            return tomllib.loads(f"{key}={written}")
        except tomllib.TOMLDecodeError:
            continue
    raise typer.BadParameter(
        f"""write {text!r} as in TOML, such as policy.tolerance=0.5 or 'classes=["a","b"]'.""",
        param_hint="--set",
    )
