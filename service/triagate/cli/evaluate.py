from pathlib import Path
from typing import Annotated

import typer

from triagate.cli.options import DeviceOption, SplitOption


def evaluate(
    bundles: Annotated[list[Path], typer.Argument(help="Several are compared side by side.")],
    data: Annotated[Path, typer.Option(help="Labelled cases that the bundles have not seen.")],
    split: SplitOption = None,
    ood: Annotated[
        list[Path] | None, typer.Option(help="Cases that it should not accept. May be repeated.")
    ] = None,
    ood_split: Annotated[
        str | None, typer.Option(help="The part of an --ood file that has parts. Default: --split.")
    ] = None,
    by: Annotated[
        list[str] | None, typer.Option(help="A column that makes subgroups. May be repeated.")
    ] = None,
    report: Annotated[Path | None, typer.Option(help="The .html file to write.")] = None,
    galleries: Annotated[bool, typer.Option(help="Show patients' cases in the report.")] = True,
    damage: Annotated[
        int | None,
        typer.Option(min=0, help="How many cases to test robustness on. Default: 20 to 500."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False,
    device: DeviceOption = "auto",
) -> None:
    """Test bundles, and their certificates, on labelled cases."""
    import json

    from triagate.cli.progress import TerminalProgress
    from triagate.evaluate import evaluate

    findings = evaluate(
        *bundles,
        data=data,
        split=split,
        ood=ood or (),
        ood_split=ood_split,
        by=by or (),
        report=report,
        galleries=galleries,
        damage=damage,
        device=device,
        progress=TerminalProgress(quiet_output=as_json),
    )
    if as_json:
        print(json.dumps(findings))
