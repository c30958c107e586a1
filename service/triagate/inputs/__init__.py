"""From a case's bytes to the model's tensor. Formats are told by content, never by name."""

import base64
from collections.abc import Callable

from triagate.errors import BadInput, UnknownFormat
from triagate.inputs import dicom, jpeg, nifti, npy, png, table
from triagate.inputs.decoded import Decoded, from_array
from triagate.inputs.grid import Grid
from triagate.inputs.mask import decode_mask
from triagate.inputs.tensor import Prepared, prepare
from triagate.spec import InputSpec

__all__ = ["Decoded", "Grid", "Prepared", "decode", "decode_mask", "prepare"]

# DICOM comes first, since its free preamble may hold another format's signature.
_FORMATS: list[tuple[Callable[[bytes], bool], Callable[[bytes], Decoded]]] = [
    (dicom.recognises, dicom.decode),
    (png.recognises, png.decode),
    (jpeg.recognises, jpeg.decode),
    (nifti.recognises, nifti.decode),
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
    if npy.recognises(content):
        return from_array(npy.read(content), spec.kind == "volume")
    raise UnknownFormat("The input is not PNG, JPEG, DICOM, NIfTI or .npy.")


def _file_in_json(content: bytes) -> bytes:
    try:
        return base64.b64decode(table.read_json(content)["image"])
    except (KeyError, TypeError, ValueError):
        raise BadInput('JSON for this model is {"image": "<the file in base64>"}.') from None
