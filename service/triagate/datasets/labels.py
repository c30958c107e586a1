"""Labels as tables and arrays give them, in the form that each task takes. Raises BadInput."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from triagate.arrays import Floats
from triagate.errors import BadInput
from triagate.inputs.sheet import listed, number
from triagate.spec import Spec, plain

_MEANINGS = {"negative": 0.0, "positive": 1.0, "unknown": np.nan}
_WORDS = dict.fromkeys(["yes", "y", "true", "positive", "present"], 1.0) | dict.fromkeys(
    ["no", "n", "false", "negative", "absent"], 0.0
)
_BLANK = ("", "nan", "na", "n/a", "null")
_DELIMITERS = re.compile(r"[|;,\n]")


def from_cell(cell: str, spec: Spec, grouping: str = ",") -> Any:
    if spec.task == "multilabel":
        return _from_list(cell, spec)
    if spec.task != "regression":
        return cell
    try:
        return number(cell, grouping)
    except ValueError as error:
        raise BadInput(f"The label {cell!r} {error}.") from None


def from_flags(cells: Sequence[str], spec: Spec) -> Floats:
    """A cell for each class."""
    if len(cells) != len(spec.classes):
        raise BadInput(
            f"The case has {len(cells)} labels, and model.toml lists {len(spec.classes)} classes."
        )
    return np.array([_flag(*pair, spec) for pair in zip(cells, spec.classes, strict=True)])


def _flag(cell: str, finding: str, spec: Spec) -> float:
    if cell in ("0", "1"):  # nearly every cell of a table that may have millions
        return float(cell)
    word = plain(cell)
    if word in _BLANK:
        return _declared("blank", f"{finding!r} is blank", spec)
    try:
        value = _WORDS[word] if word in _WORDS else number(cell)
    except ValueError:
        value = np.nan
    if value == -1:
        return _declared("minus_one", f"{finding!r} is -1", spec)
    if value not in (0, 1):
        raise BadInput(f"{finding!r} is {cell!r}, and must be 1 or 0, or yes or no.")
    return value


def _declared(key: str, fact: str, spec: Spec) -> float:
    if (meaning := getattr(spec.data, key)) is None:
        raise BadInput(
            f'{fact}. Say what that means: [data] {key} = "negative", "positive" or "unknown".'
        )
    return _MEANINGS[meaning]


@lru_cache(maxsize=1)
def _plain_names(names: tuple[str, ...]) -> list[str]:
    return [plain(name) for name in names]


def _from_list(cell: str, spec: Spec) -> Floats:
    classes = _plain_names(tuple(spec.classes))
    findings = {*classes, *map(plain, spec.data.other_findings)}
    nothing = set(map(plain, spec.data.no_finding)) - findings
    # A name may hold a comma itself, and pandas writes a list as ['a', 'b'].
    names = [cell] if plain(cell) in findings else _DELIMITERS.split(cell.strip("[]"))
    names = [name.strip(" '\"") for name in names]
    present = {plain(name) for name in names} - {""}
    if not present or plain(cell) in _BLANK:
        return np.full(len(classes), _declared("blank", "The list of findings is blank", spec))
    if unknown := [name for name in names if plain(name) in present - findings - nothing]:
        raise BadInput(
            f"The list has {listed(unknown)}, which model.toml does not. Correct it, or add it to "
            "[data] other_findings if the model does not look for it."
        )
    if present & nothing and present & set(classes):
        raise BadInput("The list says both that there is a finding and that there is none.")
    return np.array([name in present for name in classes], dtype=float)
