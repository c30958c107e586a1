"""A grey image as it is kept when its window may hide some of its values.

It is four .npy arrays in a row: the pixel spacing, a code for each pixel, and for each code from
the least on its shown and its measured value. So the pixels are stored once, and nothing is worked
out for each of them while the reply waits. Where there are no codes, the last two are whole images.
"""

import io

import numpy as np

from triagate.arrays import Array
from triagate.inputs import npy, png
from triagate.inputs.decoded import Decoded
from triagate.inputs.intensity import displayed

_HEADER_BYTES = 128


def suits(decoded: Decoded) -> bool:
    return decoded.values.ndim == 2 and bool(decoded.measured or decoded.unwindowed)


def encode(decoded: Decoded) -> bytes:
    if decoded.coded:
        codes, shown, measured = decoded.coded()
    else:
        codes, shown = np.empty(0), png.integers(displayed(decoded))
        measured = decoded.unwindowed() if decoded.unwindowed else decoded.values
    return npy.encode(np.array(decoded.spacing or (), float), codes, shown, measured)


def recognises(kept: bytes) -> bool:
    """Among kept images, by a first array that is not one."""
    return npy.recognises(kept) and len(npy.read_header(io.BytesIO(kept[:_HEADER_BYTES]))[0]) == 1


def decode(kept: bytes, as_measured: bool) -> Decoded:
    stream = io.BytesIO(kept)
    spacing, codes, shown, measured = (np.load(stream) for _ in range(4))

    def image(values: Array) -> Array:
        return values.take(codes.astype(np.int32) - codes.min()) if codes.size else values

    return Decoded(
        image(measured if as_measured else shown),
        measured=as_measured,
        spacing=tuple(spacing.tolist()) or None,
        shown=lambda: image(shown),
        unwindowed=lambda: image(measured),
    )
