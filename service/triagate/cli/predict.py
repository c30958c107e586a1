from pathlib import Path
from typing import Annotated

import typer

from triagate.cli.options import DeviceOption, SplitOption


def predict(
    bundle: Annotated[Path, typer.Argument(help="Made by `triagate build`.")],
    inputs: Annotated[list[Path], typer.Argument(help="Files, folders or data sets.")],
    split: SplitOption = None,
    out: Annotated[Path | None, typer.Option(help="Write masks and maps in this folder.")] = None,
    device: DeviceOption = "auto",
) -> None:
    """Decide cases on disk: a line of JSON each, in order. Stores no case."""
    import sys

    from msgspec import json

    from triagate.library import predict

    failed = False
    for line in predict(bundle, *inputs, split=split, out=out, device=device):
        failed |= "error" in line
        sys.stdout.buffer.write(json.encode(line) + b"\n")
    if failed:
        sys.exit("Error: some inputs could not be read. Their lines give the cause.")
