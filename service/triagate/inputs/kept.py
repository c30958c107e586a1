"""The copy of an input that is kept for a reader: its decoded values, and none of its tags."""

import json
from collections.abc import Callable
from functools import partial

import numpy as np

from triagate.inputs import deep, jpeg, nifti, npy, png
from triagate.inputs.decoded import Decoded, white
from triagate.inputs.intensity import displayed
from triagate.spec import InputSpec


def keep(decoded: Decoded) -> bytes:
    """A PNG or JPEG without its tags, NIfTI for a volume, or else .npy.

    Nothing is compressed here, since the reply waits for it.
    """
    if decoded.untagged:
        return decoded.untagged()
    if deep.suits(decoded):
        return deep.encode(decoded)
    if decoded.stacked:
        values = decoded.values
        if values.dtype == np.uint16 and not decoded.measured:  # NIfTI's 16 bits have no white
            values = np.divide(values, white(values), dtype=np.float32)
        return nifti.encode(values, decoded.affine, decoded.spacing)
    values = decoded.values if decoded.values.ndim == 1 else png.integers(displayed(decoded))
    return npy.encode(values)


def keeper(decoded: Decoded) -> Callable[[], bytes]:
    """`keep`, for later. It lets go of pixels that it will not need, for the next case to use."""
    if decoded.untagged:
        return decoded.untagged
    if decoded.coded:
        return partial(
            deep.encode, Decoded(np.empty(0), spacing=decoded.spacing, coded=decoded.coded)
        )
    return partial(keep, decoded)


def show(kept: bytes, spec: InputSpec) -> tuple[bytes, str]:
    """A PNG image (16 bits if it is deep), a .nii.gz volume or a JSON row, with its media type."""
    if spec.kind == "volume":
        return nifti.compress(kept), "application/gzip"
    values = displayed(reopen(kept, spec))
    if spec.kind == "table":
        row = {name: float(str(value)) for name, value in zip(spec.columns, values, strict=True)}
        return json.dumps(row).encode(), "application/json"
    return png.encode(values), "image/png"


def reopen(kept: bytes, spec: InputSpec) -> Decoded:
    """The grid on which a reader draws, from a kept input or a result's mask."""
    if spec.kind == "volume":
        return nifti.decode(kept)
    if spec.kind == "image" and deep.recognises(kept):
        return deep.decode(kept, as_measured=spec.intensity != "file")
    if npy.recognises(kept):
        return Decoded(npy.read(kept))
    return png.decode(kept) if png.recognises(kept) else jpeg.decode(kept)
