"""The `triagate` command. Each subcommand imports what it needs when it runs."""

import io
import sys

import typer

from triagate.cli import (
    audit,
    backup,
    build,
    demo,
    evaluate,
    export,
    init,
    inspect,
    predict,
    recalibrate,
    replay,
    serve,
    train,
)
from triagate.errors import TriagateError
from triagate.logs import start_logging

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
    replay.replay,
    backup.backup,
    backup.restore,
):
    app.command()(command)
app.add_typer(audit.app, name="audit")


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(
            stream, io.TextIOWrapper
        ):  # an ASCII locale must not turn a name into a crash
            stream.reconfigure(errors="backslashreplace")
    start_logging()
    try:
        app(prog_name="triagate")
    except TriagateError as error:
        sys.exit(f"Error: {error}")
