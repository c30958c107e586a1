"""The preprocessing that model.toml states."""

from functools import partial
from typing import NamedTuple

import numpy as np
from PIL import Image

from triagate.arrays import Array, Floats
from triagate.errors import BadInput
from triagate.inputs import intensity, resample
from triagate.inputs.decoded import Decoded
from triagate.inputs.grid import Grid, centred, plan, sides
from triagate.inputs.scope import outside
from triagate.spec import InputSpec

_BILINEAR = Image.Resampling.BILINEAR
_OTHER_KERNELS = {
    "bicubic": Image.Resampling.BICUBIC,
    "lanczos": Image.Resampling.LANCZOS,
    "area": Image.Resampling.BOX,
}
_LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)


class Prepared(NamedTuple):
    tensor: Floats  # float32, of `InputSpec.shape`, or at least that large if it is to be tiled
    blank: bool  # all of one value, which no model may vouch for
    in_scope: bool = True
    grid: Grid | None = None  # a table has none


@np.errstate(over="ignore", invalid="ignore")
def prepare(decoded: Decoded, spec: InputSpec) -> Prepared:
    if spec.kind == "table":
        row = decoded.values
        return Prepared(_normalised(row, spec.shape, spec), bool(len(row) > 2 and np.ptp(row) == 0))
    channels = _channels(decoded, spec)
    intensity.check_units(decoded, spec)
    grid = plan(decoded, spec)
    if spec.intensity == "file" and grid.scaled == grid.shape and not grid.axes:
        values = channels.astype(np.float32, order="C")
        values /= np.float32(intensity.levels(channels, spec).unit)
    else:
        each = [_scaled(grid.turn(channel), grid.scaled, spec) for channel in channels]
        values = each[0][None] if len(each) == 1 else np.array(each)
    if len(values) > spec.channels:
        values = np.tensordot(_LUMA, values, 1)[None]
    # Before padding, which would give a blank input an edge.
    spatial = (1, 2, 3)[: values.ndim - 1]
    blank = (values.max(spatial) - values.min(spatial)).max() < 1e-6
    if grid.scaled != grid.model:
        values = np.array([centred(channel, grid.model) for channel in values])
    tensor = _normalised(values, (spec.channels, *grid.model), spec)
    return Prepared(tensor, bool(blank), not outside(decoded.tags, spec.scope), grid)


def _channels(decoded: Decoded, spec: InputSpec) -> Array:
    """A view with the channels first."""
    values = decoded.values
    if decoded.stacked != (spec.kind == "volume"):
        takes = "one image" if decoded.stacked else "a volume"
        has = "a volume or several frames" if decoded.stacked else "one image"
        raise BadInput(
            f"The model takes {takes}, and the input is {has} ({sides(decoded.shape)}).",
            "wrong_shape",
        )
    last = 2 + decoded.stacked
    channels = values[None] if values.ndim == last else values.transpose(last, *range(last))
    if decoded.stacked and len(channels) != spec.channels:
        raise BadInput(
            f"The volume has {len(channels)} channels, and the model takes {spec.channels}.",
            "wrong_shape",
        )
    return channels


def _scaled(channel: Array, shape: resample.Shape, spec: InputSpec) -> Floats:
    zero, unit, clipped = intensity.levels(channel, spec)
    resize = _resize(spec)
    if spec.intensity == "zscore_nonzero":
        channel, zero = np.where(channel == 0, np.float32(0), channel - np.float32(zero)), 0
    low, high = np.float32(zero), np.float32(zero + unit)
    if clipped and channel.shape != shape:
        # Before resizing, or bone would bleed into the soft tissue beside it.
        values = resample.resized(channel, shape, lambda part, to: resize(part.clip(low, high), to))
    else:
        values = resample.resized(channel, shape, resize)
    if zero:
        values -= low
    values /= np.float32(unit)
    return values.clip(0, 1, out=values) if clipped else values


def _resize(spec: InputSpec) -> resample.Resize:
    name = spec.interpolation
    if name == "nearest":
        return lambda plane, shape: resample.nearest(plane, shape).astype(np.float32)
    antialias = spec.kind == "image" if spec.antialias is None else spec.antialias
    if antialias or name in ("lanczos", "area"):
        return partial(resample.filtered, _OTHER_KERNELS.get(name, _BILINEAR))
    return partial(resample.sampled, name == "bicubic")


def _normalised(values: Floats, shape: resample.Shape, spec: InputSpec) -> Floats:
    per_channel = (-1,) + (1,) * (len(shape) - 1)
    tensor = np.empty(shape, dtype=np.float32)
    np.subtract(values, np.array(spec.mean, dtype=np.float32).reshape(per_channel), out=tensor)
    tensor /= np.array(spec.std, dtype=np.float32).reshape(per_channel)
    return tensor
