"""Arrays as a browser can take them: bare little-endian values, described in a header."""

import json
import math
from typing import Any

import numpy as np
from fastapi import Response

from triagate.arrays import Array
from triagate.inputs import Decoded, nifti, png
from triagate.inputs.decoded import white
from triagate.inputs.kept import reopen
from triagate.inputs.resample import copied
from triagate.spec import InputSpec

_AS_THEY_ARE = ("uint8", "uint16", "int16")
_SAMPLE = 2**18  # values, from which the first window is set


def input_reply(kept: bytes, spec: InputSpec) -> Response:
    decoded = reopen(kept, spec)
    values = decoded.values
    if spec.kind == "table":
        # Pairs, since JavaScript would reorder names that are numbers. `str` gives a float32's
        # shortest digits.
        row = list(zip(spec.columns, (float(str(value)) for value in values), strict=True))
        return Response(json.dumps({"row": row}), media_type="application/json")
    if decoded.unwindowed and decoded.shown:
        return _deep_reply(decoded.unwindowed(), decoded.shown(), decoded.spacing)
    by_channel = values.reshape(*decoded.shape, -1)
    channels = by_channel.shape[-1]
    colour = channels == 3 and not decoded.measured
    parts = [values] if colour else [by_channel[..., number] for number in range(channels)]
    return _array_reply(
        values,
        shape=decoded.shape,
        channels=channels,
        colour=colour,
        spacing=decoded.spacing,
        axes=None if decoded.affine is None else nifti.letters(decoded.affine),
        range=[float(values.min()), float(values.max())],
        windows=[_first_window(part, decoded) for part in parts],
    )


def file_reply(content: bytes) -> Response:
    """A mask or a map that this service wrote."""
    return _array_reply((png if png.recognises(content) else nifti).decode(content).values)


def _deep_reply(values: Array, shown: Array, spacing: tuple[float, ...] | None) -> Response:
    """A grey image in its own units, which opens at its file's window."""
    step = max(1, math.isqrt(values.size // _SAMPLE))
    sample, shown = values[::step, ::step], shown[::step, ::step]
    between = sample[(shown > 0) & (shown < white(shown))]
    window = between if between.size else values
    return _array_reply(
        values,
        channels=1,
        colour=False,
        spacing=spacing or [1.0, 1.0],
        axes=None,
        range=[float(values.min()), float(values.max())],
        windows=[[float(window.min()), float(window.max())]],
    )


def _array_reply(values: Array, **about: Any) -> Response:
    dtype = values.dtype.name if values.dtype.name in _AS_THEY_ARE else "float32"
    content = _in_c_order(values, np.dtype(dtype).newbyteorder("<")).data.cast("B")
    header = {"Triagate-Array": json.dumps({"shape": values.shape, "dtype": dtype} | about)}
    return Response(content, media_type="application/octet-stream", headers=header)


def _in_c_order(values: Array, dtype: np.dtype[Any]) -> Array:
    """NIfTI has the other order, which NumPy alone turns ten times as slowly."""
    if values.ndim == 4:
        return np.stack([copied(each, dtype) for each in np.moveaxis(values, -1, 0)], axis=-1)
    return copied(values, dtype)


def _first_window(values: Array, decoded: Decoded) -> list[float]:
    if values.dtype == np.uint8:
        return [0, 255]
    if decoded.measured:  # a few voxels of metal or padding would turn the rest grey
        sample = values.flat[np.random.default_rng(0).integers(values.size, size=_SAMPLE)]
        low, high = np.percentile(sample, [0.5, 99.5]).tolist()
        if low < high:
            return [low, high]
    return [float(values.min()), float(values.max())]
