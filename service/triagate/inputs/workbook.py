"""Excel and OpenDocument workbooks, as rows of text."""

import io
import zipfile

from triagate.errors import BadInput
from triagate.inputs.decoded import check_bytes

_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def recognises(content: bytes) -> bool:
    return content.startswith((_ZIP, _OLD_EXCEL))


def pages(content: bytes) -> list[list[list[str]]]:
    from python_calamine import CalamineWorkbook

    try:
        if content.startswith(_ZIP):
            content = _with_errors_as_text(content)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = [book.get_sheet_by_name(name) for name in book.sheet_names]
        return [
            [[_text(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
            for sheet in sheets
        ]
    except BadInput:
        raise
    except Exception:  # of many types
        raise BadInput("The workbook is damaged, or is locked with a password.") from None


def _with_errors_as_text(content: bytes) -> bytes:
    """calamine reads #N/A as a blank, and a blank may have been declared to mean "negative"."""
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(file, "w") as target:
        check_bytes([sum(part.file_size for part in source.infolist())])
        for name in source.namelist():
            part = source.read(name)
            sheet = name.startswith("xl/worksheets/")
            target.writestr(name, part.replace(b' t="e"', b' t="str"') if sheet else part)
    return file.getvalue()


def _text(cell: object) -> str:
    # Excel keeps every number as a float, ids too.
    whole = isinstance(cell, float) and cell.is_integer()
    return f"{cell:.0f}" if whole else str(cell)
