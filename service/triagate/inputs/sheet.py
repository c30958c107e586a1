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
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")  # a thousand and more, or a few
_FRACTION = re.compile(r"[+-]?\d*([.,])\d+")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,'\u2019\s])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")

_Lines = Iterator[tuple[int, list[str]]]


@dataclass(frozen=True)
class Sheet:
    """The wanted columns of each row under the header, with the row's line number."""

    rows: list[tuple[int, list[str]]]
    grouping: str  # the marks that may set off thousands in it
    header: list[str]  # every column, as typed


def read_sheet(content: bytes, columns: Sequence[str]) -> Sheet:
    """The header is the first row that names all of `columns`."""
    found, missing, fault = [], list(columns), None
    excel = workbook.recognises(content)
    for separator, lines in _pages(content) if excel else _readings(content):
        try:
            header, absent = _header(lines, columns)
        except BadInput as error:  # perhaps only because this is not the table's separator
            fault = error
            continue
        missing = min(missing, absent, key=len)
        if not absent:
            rows = list(_rows(lines, [plain(cell) for cell in header], columns))
            grouping = _grouping((cell for _, cells in rows for cell in cells), separator)
            found.append(Sheet(rows, grouping, header))
            if not excel:
                break
    if len(found) > 1:
        raise BadInput(f"{len(found)} sheets of the workbook have these columns. Keep one.")
    if found:
        return found[0]
    raise fault or BadInput(f"The table has no column named {listed(missing)}.", "missing_column")


def number(cell: str, grouping: str = ",") -> float:
    """Raises ValueError, with the cause, for anything but one finite number."""
    cell = cell.strip().replace("\N{MINUS SIGN}", "-")
    if either := _EITHER.fullmatch(cell):
        if either[1] in grouping:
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


def listed(names: Sequence[str], most: int = 5) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(repr(name) for name in names[:most]) + more


def _grouping(cells: Iterable[str], separator: str) -> str:
    """All but the decimal mark: the one that clear numbers show, or that suits the separator."""
    clear = (_FRACTION.fullmatch(cell) for cell in cells if not _EITHER.fullmatch(cell))
    decimal = {match[1] for match in clear if match} or {"," if separator == ";" else "."}
    return ".,".replace(decimal.pop(), "") if len(decimal) == 1 else ".,"


def _pages(content: bytes) -> Iterator[tuple[str, _Lines]]:
    return ((",", _filled(enumerate(page, 1))) for page in workbook.pages(content))


def _readings(content: bytes) -> Iterator[tuple[str, _Lines]]:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise BadInput('The table is not UTF-8 text. Save it as "CSV UTF-8".') from None
    return ((separator, _filled(_lines(text, separator))) for separator in _SEPARATORS)


def _lines(text: str, separator: str) -> _Lines:
    lines, done = list(io.StringIO(text, newline="")), 0
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if reader.line_num > done + 1:
                # A stray quote swallows the rows after it. Strictness everywhere would also
                # refuse a space after a closing quote.
                list(csv.reader(lines[done : reader.line_num], reader.dialect, strict=True))
            yield done + 1, cells
            done = reader.line_num
    except csv.Error:
        raise BadInput(f"Line {done + 1} of the table has an unclosed quote.") from None


def _header(lines: _Lines, columns: Sequence[str]) -> tuple[list[str], list[str]]:
    """The header, or else the fewest of `columns` that any row near the top lacks."""
    missing = list(columns)
    for _, cells in islice(lines, _HEADER_WITHIN):
        named = {plain(cell) for cell in cells}
        missing = min(missing, [name for name in columns if plain(name) not in named], key=len)
        if not missing:
            return cells, []
    return [], missing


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
