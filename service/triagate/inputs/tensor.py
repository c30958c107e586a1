"""The preprocessing that model.toml states."""

from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from triagate.arrays import Array, Floats
from triagate.errors import BadInput
from triagate.inputs import antialias, intensity, resample
from triagate.inputs.decoded import Decoded, white
from triagate.inputs.grid import Grid, centred, plan, sides
from triagate.inputs.scope import outside
from triagate.spec import InputSpec

_LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)
_ROUNDING = 2e-6


class Prepared(NamedTuple):
    tensor: Floats  # float32, of `InputSpec.shape`, or at least that large if it is to be tiled
    blank: bool  # all of one value, which no model may vouch for
    in_scope: bool = True
    grid: Grid | None = None  # a table has none


@np.errstate(over="ignore", invalid="ignore")
def prepare(decoded: Decoded, spec: InputSpec) -> Prepared:
    if spec.kind == "table":
        row = decoded.values.astype(np.float32)
        blank = bool(len(row) > 2 and np.ptp(row) == 0)
        return Prepared(_normalise(row, spec), blank)
    channels = _channels(decoded, spec)
    intensity.check_units(decoded, spec)
    grid = plan(decoded, spec)
    if spec.intensity == "file" and grid.scaled == grid.shape and not grid.axes:
        values: Floats = channels.astype(np.float32, order="C")
        values /= np.float32(white(channels))
    else:
        each = [_scaled(grid.turn(channel), grid.scaled, spec) for channel in channels]
        values = each[0][None] if len(each) == 1 else np.array(each)
    if len(values) > spec.channels:
        values = np.tensordot(_LUMA, values, 1)[None]
    # Before padding, which would give a blank input an edge.
    # The input is checked too, since resizing rounds, and scaling by its own spread magnifies that.
    blank = _uniform(values, _ROUNDING) or _uniform(channels, 0)
    if grid.scaled != grid.model:
        values = np.array([centred(channel, grid.model) for channel in values])
    if len(values) < spec.channels:
        values = values.repeat(spec.channels, axis=0)
    return Prepared(_normalise(values, spec), blank, not outside(decoded.tags, spec.scope), grid)


def _uniform(channels: Array, within: float) -> bool:
    # Two pixels settle nearly every case.
    if abs(channels.item(0) - channels.item(channels.size // len(channels) * 3 // 7)) > within:
        return False
    return all(float(each.max()) - float(each.min()) <= within for each in channels)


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
    smooth = spec.kind == "image" if spec.antialias is None else spec.antialias
    if smooth or name in ("lanczos", "area"):
        return partial(antialias.filtered, name)
    return partial(resample.sampled, name == "bicubic")


def _normalise(values: Floats, spec: InputSpec) -> Floats:
    """In place."""
    values -= _by_channel(tuple(spec.mean), values.ndim)
    values /= _by_channel(tuple(spec.std), values.ndim)
    return np.ascontiguousarray(values)


@lru_cache(maxsize=64)
def _by_channel(numbers: tuple[float, ...], axes: int) -> Floats:
    """One number if they are all alike, which NumPy applies faster."""
    shape = () if len(set(numbers)) == 1 else (-1,) + (1,) * (axes - 1)
    return np.array(numbers if shape else numbers[0], np.float32).reshape(shape)
