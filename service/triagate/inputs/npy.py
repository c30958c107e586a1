"""NumPy's .npy files."""

import io
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from triagate.arrays import Array
from triagate.errors import BadInput
from triagate.inputs.stream import read_array


def recognises(content: bytes) -> bool:
    return content.startswith(b"\x93NUMPY")


def read_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """The shape, whether the order is Fortran's, and the type."""
    first = npy.read_magic(stream) == (1, 0)
    return npy.read_array_header_1_0(stream) if first else npy.read_array_header_2_0(stream)


def read(content: bytes) -> Array:
    stream = io.BytesIO(content)
    try:
        shape, fortran, dtype = read_header(stream)
        return read_array(stream, shape, dtype, fortran)
    except BadInput:
        raise
    except Exception:  # the header is Python source, and fails to parse in many ways
        raise BadInput("The .npy file is damaged or cut short.") from None


def encode(*arrays: Array) -> bytes:
    """One after another, and with one copy, where `np.save` to memory makes three."""
    parts: list[bytes | memoryview] = []
    for values in map(np.ascontiguousarray, arrays):
        npy.write_array_header_1_0(header := io.BytesIO(), npy.header_data_from_array_1_0(values))
        parts += header.getvalue(), values.data
    return b"".join(parts)
