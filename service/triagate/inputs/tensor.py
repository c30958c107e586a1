"""The preprocessing that model.toml states."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from triagate.arrays import Array, Floats
from triagate.inputs.decoded import Decoded, white
from triagate.spec import InputSpec

_BILINEAR = Image.Resampling.BILINEAR
_LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)


class Prepared(NamedTuple):
    tensor: Floats  # float32, of `InputSpec.shape`
    blank: bool  # all of one value, which no model may vouch for
    in_scope: bool = True


@np.errstate(over="ignore")
def prepare(decoded: Decoded, spec: InputSpec) -> Prepared:
    if spec.kind == "table":
        values = decoded.values
        blank = len(values) > 2 and np.ptp(values) == 0
    else:
        values = _planes(decoded.values, spec)
        blank = np.abs(values - values[:, :1, :1]).max() < 1e-6
    per_channel = (-1,) + (1,) * (values.ndim - 1)
    mean = np.array(spec.mean, dtype=np.float32).reshape(per_channel)
    std = np.array(spec.std, dtype=np.float32).reshape(per_channel)
    tensor = np.empty(spec.shape, dtype=np.float32)
    np.divide(values - mean, std, out=tensor)
    return Prepared(tensor, bool(blank))


def _planes(pixels: Array, spec: InputSpec) -> Floats:
    """1 or 3 planes at the model's size, in 0..1."""
    planes = pixels[None] if pixels.ndim == 2 else pixels.transpose(2, 0, 1)
    height, width = spec.size
    if planes.shape[1:] != (height, width):
        # In floats, so that a deep image is not rounded and its 8-bit twin gives the same tensor.
        pictures = [Image.fromarray(plane.astype(np.float32, order="C")) for plane in planes]
        planes = np.array([each.resize((width, height), _BILINEAR) for each in pictures])
    scaled: Floats = planes.astype(np.float32, order="C") / np.float32(white(pixels))
    return np.tensordot(_LUMA, scaled, 1)[None] if len(scaled) > spec.channels else scaled
