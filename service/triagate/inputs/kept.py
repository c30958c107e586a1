"""The copy of an input that is kept for a reader: its decoded values, and none of its tags."""

import io
import json

import numpy as np

from triagate.inputs import nifti, npy, png
from triagate.inputs.decoded import Decoded
from triagate.inputs.intensity import displayed
from triagate.spec import InputSpec


def keep(decoded: Decoded) -> bytes:
    """An .npy file, or NIfTI for a volume. Not compressed, since the reply waits for it."""
    if decoded.stacked:
        return nifti.encode(decoded.values, decoded.affine, decoded.spacing)
    values = decoded.values if decoded.values.ndim == 1 else png.integers(displayed(decoded))
    file = io.BytesIO()
    np.save(file, np.ascontiguousarray(values), allow_pickle=False)
    return file.getvalue()


def keep_depth(decoded: Decoded) -> bytes | None:
    """An .npz of an image in its own units, where `keep` has it through a window."""
    if decoded.values.ndim != 2 or not (decoded.measured or decoded.unwindowed):
        return None
    values = decoded.unwindowed() if decoded.unwindowed else decoded.values
    shown = displayed(decoded)
    between = values[(shown > 0) & (shown < 1)]
    window = [between.min(), between.max()] if between.size else [values.min(), values.max()]
    file = io.BytesIO()
    np.savez(file, values=values, window=window, spacing=decoded.spacing or [1.0, 1.0])
    return file.getvalue()


def show(kept: bytes, spec: InputSpec) -> tuple[bytes, str]:
    """A PNG image (16 bits if it is deep), a .nii.gz volume or a JSON row, with its media type."""
    if spec.kind == "volume":
        return nifti.compress(kept), "application/gzip"
    values = npy.read(kept)
    if spec.kind == "table":
        row = {name: float(str(value)) for name, value in zip(spec.columns, values, strict=True)}
        return json.dumps(row).encode(), "application/json"
    return png.encode(values), "image/png"


def reopen(kept: bytes, spec: InputSpec) -> Decoded:
    """The grid on which a reader draws, from a kept input or a result's mask."""
    if spec.kind == "volume":
        return nifti.decode(kept)
    return png.decode(kept) if png.recognises(kept) else Decoded(npy.read(kept))
