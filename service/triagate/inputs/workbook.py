"""Excel and OpenDocument workbooks, as rows of text."""

import io
import re
import zipfile
from typing import TYPE_CHECKING

from triagate.errors import BadInput
from triagate.inputs.decoded import check_bytes

if TYPE_CHECKING:
    from python_calamine import CalamineWorkbook

_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
# A formula that a script wrote, and that no spreadsheet program has worked out since.
_NOT_CALCULATED = re.compile(rb'(<c r="\w+"(?: s="\d+")?)><f>[^<]*</f><v(?: ?/>|></v>)')


def recognises(content: bytes) -> bool:
    return content.startswith((_ZIP, _OLD_EXCEL))


def pages(content: bytes) -> list[list[list[str]]]:
    from python_calamine import CalamineWorkbook

    try:
        if content.startswith(_ZIP):
            content = _with_errors_as_text(content)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        return [_page(book, name) for name in book.sheet_names]
    except BadInput:
        raise
    except Exception:  # of many types
        raise BadInput("The workbook is damaged, or is locked with a password.") from None


def _page(book: CalamineWorkbook, name: str) -> list[list[str]]:
    from python_calamine import MergedCellsNotSupported

    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:  # OpenDocument
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    rows = [[_text(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
    # A cell that is merged down a patient's rows holds for them all, and is stored in the first.
    for (top, column), (bottom, _) in merged:
        for row in rows[top + 1 : bottom + 1]:
            if any(row) and column < len(row):
                row[column] = rows[top][column]
    return rows


def _with_errors_as_text(content: bytes) -> bytes:
    """calamine reads #N/A as a blank, and a blank may have been declared to mean "negative"."""
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(file, "w") as target:
        check_bytes([sum(part.file_size for part in source.infolist())])
        for name in source.namelist():
            part = source.read(name)
            if name.startswith("xl/worksheets/"):
                part = _NOT_CALCULATED.sub(rb'\1 t="str"><v>#NOT CALCULATED</v>', part)
                part = part.replace(b' t="e"', b' t="str"')
            target.writestr(name, part)
    return file.getvalue()


def _text(cell: object) -> str:
    # Excel keeps every number as a float, ids too.
    whole = isinstance(cell, float) and cell.is_integer()
    return f"{cell:.0f}" if whole else str(cell)
