"""The copy of an input that is kept for a reader: its decoded values, and none of its tags."""

import io
import json
import math

import numpy as np

from triagate.inputs import jpeg, nifti, npy, png
from triagate.inputs.decoded import Decoded, white
from triagate.inputs.intensity import displayed
from triagate.spec import InputSpec

_WINDOW_SAMPLE = 2**17  # pixels, from which the viewer's first window is found


def keep(decoded: Decoded) -> bytes:
    """A PNG or JPEG without its tags, NIfTI for a volume, or else .npy.

    Nothing is compressed here, since the reply waits for it.
    """
    if decoded.untagged:
        return decoded.untagged()
    if decoded.stacked:
        values = decoded.values
        if values.dtype == np.uint16 and not decoded.measured:  # NIfTI's 16 bits have no white
            values = np.divide(values, white(values), dtype=np.float32)
        return nifti.encode(values, decoded.affine, decoded.spacing)
    values = decoded.values if decoded.values.ndim == 1 else png.integers(displayed(decoded))
    return npy.encode(values)


def keep_depth(decoded: Decoded) -> bytes | None:
    """An .npz of an image in its own units, where `keep` has it through a window."""
    if decoded.values.ndim != 2 or not (decoded.measured or decoded.unwindowed):
        return None
    values = decoded.unwindowed() if decoded.unwindowed else decoded.values
    step = max(1, math.isqrt(values.size // _WINDOW_SAMPLE))
    sample, shown = values[::step, ::step], displayed(decoded)[::step, ::step]
    between = sample[(shown > 0) & (shown < white(shown))]
    window = [between.min(), between.max()] if between.size else [values.min(), values.max()]
    file = io.BytesIO()
    np.savez(file, values=values, window=window, spacing=decoded.spacing or [1.0, 1.0])
    return file.getvalue()


def show(kept: bytes, spec: InputSpec) -> tuple[bytes, str]:
    """A PNG image (16 bits if it is deep), a .nii.gz volume or a JSON row, with its media type."""
    if spec.kind == "volume":
        return nifti.compress(kept), "application/gzip"
    values = reopen(kept, spec).values
    if spec.kind == "table":
        row = {name: float(str(value)) for name, value in zip(spec.columns, values, strict=True)}
        return json.dumps(row).encode(), "application/json"
    return png.encode(values), "image/png"


def reopen(kept: bytes, spec: InputSpec) -> Decoded:
    """The grid on which a reader draws, from a kept input or a result's mask."""
    if spec.kind == "volume":
        return nifti.decode(kept)
    if npy.recognises(kept):
        return Decoded(npy.read(kept))
    return png.decode(kept) if png.recognises(kept) else jpeg.decode(kept)
