"""The log: for a service, one JSON object a line on standard error.

Only this package's own messages are printed. The text of an exception, a warning or another
library's record may quote a file, so of those the log gives the kind and the place alone.
"""

import json
import logging
import os
import sys
import threading
import traceback
import warnings
from datetime import UTC, datetime
from typing import Any

log = logging.getLogger(__name__)
_WITHHELD = "A library reported something. Its text is withheld, since it may quote a case."


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, Any] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
        }
        if record.name.partition(".")[0] == "triagate":
            line |= {"message": record.getMessage(), **getattr(record, "facts", {})}
        else:
            line |= {"message": _WITHHELD, "place": f"{record.pathname}:{record.lineno}"}
        if record.exc_info and (error := record.exc_info[1]):
            line["errors"] = _causes(error)
        return json.dumps(line, default=str)


def start_logging() -> None:
    """For a command at a terminal: this package's warnings, in plain words."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(levelname)s: %(message)s"))
    handler.addFilter(logging.Filter("triagate"))
    logging.basicConfig(handlers=[handler], force=True)


def start_service_logging() -> None:
    """For the service and its workers."""
    # A descriptor of its own, which outlasts `silence_native_output`.
    handler = logging.StreamHandler(os.fdopen(os.dup(2), "w"))
    handler.setFormatter(_Json())
    handler.addFilter(_Once())
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("triagate").setLevel(logging.INFO)
    logging.raiseExceptions = False  # the report of a failed record prints its arguments
    warnings.showwarning = _warn  # type: ignore[assignment]
    sys.excepthook = lambda _, error, __: _uncaught(error)
    threading.excepthook = lambda caught: _uncaught(caught.exc_value)
    sys.unraisablehook = lambda caught: _uncaught(caught.exc_value)


def silence_native_output() -> None:
    """For a worker, before its first case: native codecs print parts of the files they dislike."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for descriptor in (1, 2):
        os.dup2(nowhere, descriptor)
    os.close(nowhere)


class _Once(logging.Filter):
    """Without its text, a library's second report from one place says nothing new."""

    def __init__(self) -> None:
        super().__init__()
        self._places: set[tuple[str, int]] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        if record.name.partition(".")[0] == "triagate" or record.exc_info:
            return True
        known = (place := (record.pathname, record.lineno)) in self._places
        self._places.add(place)
        return not known


def _warn(_: object, category: type[Warning], filename: str, lineno: int, *__: object) -> None:
    name = f"warnings.{category.__name__}"
    logging.root.handle(logging.LogRecord(name, logging.WARNING, filename, lineno, "", (), None))


def _uncaught(error: BaseException | None) -> None:
    log.error("An error was not caught.", exc_info=error)


def _causes(error: BaseException) -> list[dict[str, Any]]:
    """The error, and those behind it or grouped in it."""
    found = [error]
    for each in found:
        behind = [each.__cause__ or each.__context__]
        if isinstance(each, BaseExceptionGroup):
            behind += each.exceptions
        found += [cause for cause in behind if cause is not None and cause not in found]
    return [
        {
            "type": type(each).__name__,
            "frames": [
                f"{frame.f_code.co_filename}:{line} in {frame.f_code.co_name}"
                for frame, line in traceback.walk_tb(each.__traceback__)
            ],
        }
        for each in found
    ]
