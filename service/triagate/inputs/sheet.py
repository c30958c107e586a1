"""Tables as people save them: Excel or text with any usual separator, title rows, blank rows."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from triagate.errors import BadInput
from triagate.inputs import workbook
from triagate.spec import plain

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")

_Lines = Iterator[tuple[int, list[str]]]


@dataclass(frozen=True)
class Sheet:
    """The wanted columns of each row under the header, with the row's line number."""

    rows: list[tuple[int, list[str]]]
    separator: str
    header: list[str]  # every column, as typed


def read_sheet(content: bytes, columns: Sequence[str]) -> Sheet:
    """The header is the first row that names all of `columns`."""
    found, missing = [], list(columns)
    excel = workbook.recognises(content)
    for separator, lines in _pages(content) if excel else _readings(content):
        for _, cells in islice(lines, _HEADER_WITHIN):
            header = [plain(cell) for cell in cells]
            if absent := [column for column in columns if plain(column) not in header]:
                missing = min(missing, absent, key=len)
                continue
            found.append(Sheet(list(_rows(lines, header, columns)), separator, cells))
            break
        if found and not excel:
            break
    if not found:
        raise BadInput(f"The table has no column named {listed(missing)}.", "missing_column")
    if len(found) > 1:
        raise BadInput(f"{len(found)} sheets of the workbook have these columns. Keep one.")
    return found[0]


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


def _pages(content: bytes) -> Iterator[tuple[str, _Lines]]:
    return ((",", _filled(enumerate(page, 1))) for page in workbook.pages(content))


def _readings(content: bytes) -> Iterator[tuple[str, _Lines]]:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise BadInput('The table is not UTF-8 text. Save it as "CSV UTF-8".') from None
    return ((separator, _filled(_lines(text, separator))) for separator in _SEPARATORS)


def _lines(text: str, separator: str) -> _Lines:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, cells
    except csv.Error:
        raise BadInput(f"Line {reader.line_num} of the table has an unclosed quote.") from None


def _filled(lines: Iterable[tuple[int, list[str]]]) -> _Lines:
    for line, cells in lines:
        if any(stripped := [cell.strip() for cell in cells]):
            yield line, stripped


def _rows(lines: _Lines, header: list[str], columns: Sequence[str]) -> _Lines:
    wanted = [plain(column) for column in columns]
    if repeated := [name for name in wanted if header.count(name) > 1]:
        raise BadInput(f"The table has more than one column named {listed(repeated)}.")
    places = [header.index(name) for name in wanted]
    for line, cells in lines:
        if any(cells[len(header) :]):
            raise BadInput(f"Line {line} of the table has more cells than the header.")
        cells += [""] * (len(header) - len(cells))
        yield line, [cells[place] for place in places]
