"""Delimited text as people save it: any usual separator, title rows, blank rows."""

import csv
import io
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from triagate.errors import BadInput
from triagate.spec import plain

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Sheet:
    """The wanted columns of each row under the header, with the row's line number."""

    rows: list[tuple[int, list[str]]]
    separator: str


def read_sheet(content: bytes, columns: Sequence[str]) -> Sheet:
    """The header is the first row that names all of `columns`."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise BadInput('The table is not UTF-8 text. Save it as "CSV UTF-8".') from None
    wanted = [plain(column) for column in columns]
    missing = list(columns)
    for separator in _SEPARATORS:
        lines = _lines(text, separator)
        for _, (_, cells) in zip(range(_HEADER_WITHIN), lines, strict=False):
            header = [plain(cell) for cell in cells]
            absent = [column for column in columns if plain(column) not in header]
            if not absent:
                return Sheet(list(_rows(lines, header, wanted)), separator)
            missing = min(missing, absent, key=len)
    raise BadInput(f"The table has no column named {listed(missing)}.", "missing_column")


def number(cell: str, separator: str) -> float:
    """Raises ValueError, with the cause, for anything but one finite number."""
    cell = cell.strip().replace("\N{MINUS SIGN}", "-")
    if separator == "," and _GROUPED.fullmatch(cell):
        raise ValueError("has a comma that may mark decimals or thousands; use a point or neither")
    try:
        value = float(cell.replace(",", "."))
    except ValueError:
        raise ValueError("is not a plain number" if cell else "is empty") from None
    if not math.isfinite(value):
        raise ValueError("is not finite")
    return value


def listed(names: Sequence[str], most: int = 5) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(repr(name) for name in names[:most]) + more


def _lines(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield reader.line_num, stripped
    except csv.Error:
        raise BadInput(f"Line {reader.line_num} of the table has an unclosed quote.") from None


def _rows(
    lines: Iterator[tuple[int, list[str]]], header: list[str], wanted: list[str]
) -> Iterator[tuple[int, list[str]]]:
    if repeated := [name for name in wanted if header.count(name) > 1]:
        raise BadInput(f"The table has more than one column named {listed(repeated)}.")
    places = [header.index(name) for name in wanted]
    for line, cells in lines:
        if any(cells[len(header) :]):
            raise BadInput(f"Line {line} of the table has more cells than the header.")
        cells += [""] * (len(header) - len(cells))
        yield line, [cells[place] for place in places]
