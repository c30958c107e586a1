"""From a case's bytes to the model's tensor. Formats are told by content, never by name."""

import base64
from collections.abc import Callable

from triagate.errors import BadInput, UnknownFormat
from triagate.inputs import dicom, jpeg, png, table
from triagate.inputs.decoded import Decoded
from triagate.inputs.tensor import Prepared, prepare
from triagate.spec import InputSpec

__all__ = ["Decoded", "Prepared", "decode", "prepare"]

# DICOM comes first, since its free preamble may hold another format's signature.
_FORMATS: list[tuple[Callable[[bytes], bool], Callable[[bytes], Decoded]]] = [
    (dicom.recognises, dicom.decode),
    (png.recognises, png.decode),
    (jpeg.recognises, jpeg.decode),
]


def decode(content: bytes, spec: InputSpec) -> Decoded:
    if not content:
        raise BadInput("The input is empty.", "empty_input")
    if spec.kind == "table":
        return table.decode(content, spec.columns)
    if table.is_json(content) and not dicom.recognises(content):
        content = _file_in_json(content)
    for recognises, read in _FORMATS:
        if recognises(content):
            return read(content)
    raise UnknownFormat("This model takes an image, and the input is not PNG, JPEG or DICOM.")


def _file_in_json(content: bytes) -> bytes:
    try:
        return base64.b64decode(table.read_json(content)["image"])
    except (KeyError, TypeError, ValueError):
        raise BadInput('JSON for this model is {"image": "<the file in base64>"}.') from None
