"""Which decoder a file goes to. Formats are told by content, never by name."""

import base64
from collections.abc import Callable, Iterable
from itertools import chain

from triagate.errors import BadInput, UnknownFormat
from triagate.inputs import archive, channels, jpeg, nifti, npy, png, table, tiff
from triagate.inputs.decoded import Decoded, from_array
from triagate.inputs.dicom import case, file
from triagate.spec import InputSpec

_FORMATS: list[tuple[Callable[[bytes], bool], Callable[[bytes], Decoded]]] = [
    (png.recognises, png.decode),
    (jpeg.recognises, jpeg.decode),
    (tiff.recognises, tiff.decode),
    (nifti.recognises, nifti.decode),
]


def decode(content: bytes, spec: InputSpec | None) -> Decoded:
    """Without `spec`, any image or volume, as its file would first be shown."""
    if not content:
        raise BadInput("The input is empty.", "empty_input")
    if spec and spec.kind == "table":
        return table.decode(content, spec.columns)
    # DICOM comes first, since its free preamble may hold another format's signature.
    if table.is_json(content) and not file.recognises(content):
        content = _file_in_json(content)
    if archive.recognises(content) and not file.recognises(content):
        return decode_parts(archive.files(content), spec)
    return _decode_file(content, spec)


def decode_parts(parts: Iterable[tuple[str, bytes]], spec: InputSpec | None) -> Decoded:
    """One case from named files: a DICOM series, or a file for each channel."""
    rest = iter(parts)
    if (one := next(rest, None)) is None:
        raise BadInput("The input holds no image.", "empty_input")
    if file.recognises(one[1]):
        return case.decode(map(_instance, chain([one], rest)), spec)
    return channels.combine(
        (name, _decode_file(content, spec)) for name, content in chain([one], rest)
    )


def _decode_file(content: bytes, spec: InputSpec | None) -> Decoded:
    if file.recognises(content):
        return case.decode([content], spec)
    for recognises, read in _FORMATS:
        if recognises(content):
            return read(content)
    if npy.recognises(content):
        values = npy.read(content)
        deep = values.ndim > 3 or (values.ndim == 3 and min(values.shape) > 4)
        return from_array(values, spec.kind == "volume" if spec else deep)
    raise UnknownFormat("The input is not PNG, JPEG, TIFF, DICOM, NIfTI or .npy, or a zip of them.")


def _instance(part: tuple[str, bytes]) -> bytes:
    if not file.recognises(part[1]):
        raise BadInput("A file among the DICOM instances is not DICOM.", "bad_series")
    return part[1]


def _file_in_json(content: bytes) -> bytes:
    try:
        return base64.b64decode(table.read_json(content)["image"])
    except KeyError, TypeError, ValueError:
        raise BadInput('JSON for this model is {"image": "<the file in base64>"}.') from None
