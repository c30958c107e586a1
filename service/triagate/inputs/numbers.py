"""Numbers as people write them, with either mark for decimals."""

import math
import re
from collections.abc import Iterable

_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")  # a thousand and more, or a few
_FRACTION = re.compile(r"[+-]?\d*([.,])\d+")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,'\u2019\s])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")


def decimal_mark(cells: Iterable[str], separator: str) -> str:
    """The one that a table's clear numbers show, or else the one that goes with its separator."""
    clear = (_FRACTION.fullmatch(cell) for cell in cells if not _EITHER.fullmatch(cell))
    marks = {match[1] for match in clear if match} or {"," if separator == ";" else "."}
    return marks.pop() if len(marks) == 1 else ""


def number(cell: str, decimal: str = ".") -> float:
    """Raises ValueError, with the cause, for anything but one finite number."""
    cell = cell.strip().replace("\N{MINUS SIGN}", "-")
    if either := _EITHER.fullmatch(cell):
        if either[1] != decimal:
            mark = "comma" if either[1] == "," else "point"
            raise ValueError(
                f"has a {mark} that may mark decimals or thousands; write it with no thousands "
                "mark, or with a fourth decimal"
            )
    elif grouped := _GROUPED.fullmatch(cell):
        cell = cell.replace(grouped[1], "")
    try:
        value = float(cell.replace(",", "."))
    except ValueError:
        raise ValueError("is not a plain number" if cell else "is empty") from None
    if not math.isfinite(value):
        raise ValueError("is not finite")
    return value
