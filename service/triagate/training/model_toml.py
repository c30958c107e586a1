"""Writing a trained model's model.toml."""

import json
from typing import Any

from triagate.spec import Spec

_COMMENTS = {
    "classes": "In the order of the model's outputs.",
    "files": "Keep each with its .trained-on file, by which `build` leaves out the training cases.",
    "mean": "The preprocessing that training used. The model is wrong with any other.",
    "columns": "Raw measurements: the model standardises them itself.",
    "augmentations": "Each gives one more pass. List only changes that leave the label true.",
    "held_out": "You state that the model never saw the patients that you give to `build`.",
    "max_error": "The share of accepted cases that may be wrong. A smaller one needs more labels.",
    "tolerance": "A miss by more than this, in the label's units, is an error.",
    "min_dice": "A case with a structure whose Dice is under this is an error.",
}


def render(spec: Spec) -> str:
    values = spec.model_dump(exclude_unset=True, exclude_none=True)
    lines = ["# Written by `triagate train`. Set [policy] to what your use can bear."]
    for key, value in values.items():
        if isinstance(value, dict):
            lines += ["", f"[{key}]", *(line for item in value.items() for line in _lines(*item))]
        else:
            lines += _lines(key, value)
    return "\n".join(lines) + "\n"


def _lines(key: str, value: Any) -> list[str]:
    comment = [f"# {_COMMENTS[key]}"] if key in _COMMENTS else []
    return [*comment, f"{key} = {_written(value)}"]


def _written(value: Any) -> str:
    if isinstance(value, dict):
        pairs = (f"{_written(key)} = {_written(inner)}" for key, inner in value.items())
        return f"{{ {', '.join(pairs)} }}"
    return json.dumps(value, ensure_ascii=False)  # its strings, numbers and lists are TOML's too
