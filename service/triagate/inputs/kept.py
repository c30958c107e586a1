"""The copy of an input that is kept for a reader: its decoded values, and none of its tags."""

import io
import json

import numpy as np
from PIL import Image

from triagate.inputs.decoded import Decoded, white
from triagate.spec import InputSpec


def keep(decoded: Decoded) -> bytes:
    """As an .npy file."""
    file = io.BytesIO()
    np.save(file, np.ascontiguousarray(decoded.values), allow_pickle=False)
    return file.getvalue()


def show(kept: bytes, spec: InputSpec) -> tuple[bytes, str]:
    """A PNG image (16 bits for deep grey) or a JSON row, with its media type."""
    values = np.load(io.BytesIO(kept))
    if spec.kind == "table":
        row = {name: float(str(value)) for name, value in zip(spec.columns, values, strict=True)}
        return json.dumps(row).encode(), "application/json"
    if values.dtype != np.uint8:
        depth = np.uint16 if values.ndim == 2 else np.uint8
        values = np.rint(values * (np.iinfo(depth).max / white(values))).astype(depth)
    file = io.BytesIO()
    Image.fromarray(values).save(file, "PNG", compress_level=1)
    return file.getvalue(), "image/png"
