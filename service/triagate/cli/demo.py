from pathlib import Path
from typing import Annotated

import typer

from triagate.cli.options import PortOption
from triagate.serving.settings import Settings


def demo(
    data: Annotated[
        Path | None, typer.Option(help="PneumoniaMNIST's .npz file, to replay real X-rays.")
    ] = None,
    port: PortOption = Settings.port,
) -> None:
    """Build, serve and exercise the example models."""
    from triagate.demo.run import run_demo

    run_demo(data, port)
