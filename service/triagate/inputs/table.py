"""One row of measurements, as JSON or as CSV with a header."""

import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from triagate.errors import BadInput, TooLarge, UnknownFormat
from triagate.inputs import workbook
from triagate.inputs.decoded import Decoded
from triagate.inputs.sheet import listed, number, read_sheet
from triagate.spec import plain

MAX_ROW_BYTES = 8 * 2**20
_LARGEST = float(np.finfo(np.float32).max)
_JSON = re.compile(rb"(\xef\xbb\xbf)?\s*[{\[]")


def is_json(content: bytes) -> bool:
    return _JSON.match(content) is not None


def read_json(content: bytes) -> Any:
    try:
        return json.loads(content, object_pairs_hook=_by_plain_name)
    except json.JSONDecodeError as error:
        raise BadInput(f"The JSON is not valid at line {error.lineno}: {error.msg}.") from None
    except ValueError, RecursionError:
        raise BadInput("The JSON is not text, or is nested too deeply.") from None


def decode(content: bytes, columns: Sequence[str]) -> Decoded:
    if len(content) > MAX_ROW_BYTES:
        raise TooLarge(f"A table row may take {MAX_ROW_BYTES // 2**20} MiB at most.")
    if is_json(content):
        return from_cells(_json_cells(read_json(content), columns), columns)
    if workbook.recognises(content):
        raise UnknownFormat("This model takes one row, as JSON or CSV.")
    sheet = read_sheet(content, columns)
    if len(sheet.rows) != 1:
        raise BadInput(f"A case is one row, and this table has {len(sheet.rows)}.", "wrong_shape")
    return from_cells(sheet.rows[0][1], columns, sheet.grouping)


def from_cells(cells: Sequence[str], columns: Sequence[str], grouping: str = ",") -> Decoded:
    if len(cells) != len(columns):
        raise BadInput(
            f"The model takes {len(columns)} values, and the row has {len(cells)}.", "wrong_shape"
        )
    values = []
    for column, cell in zip(columns, cells, strict=True):
        try:
            values.append(number(cell, grouping))
        except ValueError as error:
            raise BadInput(f"The value of {column!r} {error}.", "bad_value") from None
        if abs(values[-1]) > _LARGEST:
            raise BadInput(f"The value of {column!r} is too large.", "bad_value")
    return Decoded(np.array(values, dtype=np.float32))


def _json_cells(row: Any, columns: Sequence[str]) -> list[str]:
    if isinstance(row, dict) and isinstance(row.get("features"), dict | list):
        row = row["features"]
    if isinstance(row, dict):
        if missing := [column for column in columns if plain(column) not in row]:
            raise BadInput(f"The row has no value named {listed(missing)}.", "missing_column")
        row = [row[plain(column)] for column in columns]
    return ["" if cell is None else str(int(cell) if cell in (0, 1) else cell) for cell in row]


def _by_plain_name(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    named = {plain(name): value for name, value in pairs}
    if len(named) < len(pairs):
        raise BadInput("The JSON gives one name twice.")
    return named
