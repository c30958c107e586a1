"""The `triagate` command. Each subcommand imports what it needs when it runs."""

import logging
import sys

import typer

from triagate.cli import (
    build,
    demo,
    evaluate,
    export,
    init,
    inspect,
    predict,
    recalibrate,
    serve,
    train,
)
from triagate.errors import TriagateError

app = typer.Typer(
    help="A certified accept-or-review gate in front of a medical model.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # they print local variables, which may hold a case
)
for command in (
    demo.demo,
    init.init,
    train.train,
    inspect.inspect,
    build.build,
    evaluate.evaluate,
    predict.predict,
    serve.serve,
    export.export,
    recalibrate.recalibrate,
):
    app.command()(command)


def main() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    # Ours alone: other libraries' records may quote a file.
    for name in ("triagate", "uvicorn"):
        logging.getLogger(name).addHandler(handler)
    try:
        app(prog_name="triagate")
    except TriagateError as error:
        sys.exit(f"Error: {error}")
