"""Reading an array whose size a header declares, without trusting the header."""

from collections.abc import Sequence
from io import BufferedIOBase
from typing import IO, Any

import numpy as np

from triagate.arrays import Array
from triagate.errors import BadInput
from triagate.inputs.decoded import check_bytes

_CHUNK = 2**22


def read_array(
    stream: IO[bytes] | BufferedIOBase, shape: Sequence[int], dtype: np.dtype[Any], fortran: bool
) -> Array:
    """The size is checked before anything is inflated. Raises EOFError if the data falls short."""
    if dtype.kind not in "buif":
        raise BadInput("The file must hold real numbers, and does not.", "bad_value")
    check_bytes(shape, dtype.itemsize)
    values = np.empty(shape[::-1] if fortran else shape, dtype)
    target = values.reshape(-1).view(np.uint8)
    for start in range(0, len(target), _CHUNK):
        part = target[start : start + _CHUNK]
        if len(chunk := stream.read(len(part))) < len(part):
            raise EOFError
        part[:] = np.frombuffer(chunk, np.uint8)
    stream.read(_CHUNK)  # a checksum is verified only at the end
    return values.T if fortran else values
