"""Damage of the kinds that scanners and archives do, to an input at its full size."""

import io

import numpy as np
from PIL import Image

from triagate.arrays import Array, Floats
from triagate.inputs import Decoded
from triagate.inputs.decoded import white
from triagate.inputs.grid import plan
from triagate.spec import InputSpec

Condition = tuple[str, float]

_PICTURES = {
    "noise": (0.02, 0.05, 0.1),  # standard deviation, as a share of the input's range
    "blur": (0.5, 1.0, 2.0),  # standard deviation, in the model's pixels
    "contrast": (0.8, 0.6, 0.4),  # the share that is left
    "compression": (75.0, 40.0, 15.0),  # JPEG quality
}
_TABLES = {"noise": (0.1, 0.25, 0.5)}  # as a share of the column's standard deviation


def conditions(spec: InputSpec) -> list[Condition]:
    kinds = _TABLES if spec.kind == "table" else _PICTURES
    return [(kind, level) for kind, levels in kinds.items() for level in levels]


def damaged_row(row: Decoded, level: float, spread: Floats, random: np.random.Generator) -> Decoded:
    return row._replace(values=row.values + level * spread * random.standard_normal(len(spread)))


def damaged(
    decoded: Decoded, condition: Condition, spec: InputSpec, random: np.random.Generator
) -> Decoded:
    from scipy.ndimage import gaussian_filter

    (kind, level), original = condition, decoded.values
    values, axes = original.astype(np.float32), tuple(range(len(decoded.shape)))
    low, high = values.min(axis=axes), values.max(axis=axes)
    if spec.window and decoded.measured:
        low, high = np.full_like(low, spec.window.low), np.full_like(high, spec.window.high)
    if kind == "noise":
        values += level * (high - low) * random.standard_normal(values.shape, np.float32)
    elif kind == "blur":
        grid = plan(decoded, spec)
        scaled = np.array(grid.scaled)[np.argsort(grid.axes or axes)]
        values = gaussian_filter(values, level * np.array(grid.shape) / scaled, axes=axes)
    elif kind == "contrast":
        middle = values.clip(low, high).mean(axis=axes)
        values = middle + level * (values - middle)
    else:
        span = np.where(high > low, high - low, np.float32(1))
        pixels = (255 * (values - low) / span).clip(0, 255).round().astype(np.uint8)
        values = low + span * _compressed(pixels, decoded.stacked, int(level)) / 255
    if not decoded.measured:
        values = values.clip(0, white(original))
        values = values.round() if original.dtype.kind == "u" else values
    return decoded._replace(
        values=values.astype(np.float32 if decoded.measured else original.dtype)
    )


def _compressed(pixels: Array, stacked: bool, quality: int) -> Array:
    if stacked and pixels.ndim == 4:  # a volume's channels are sequences, and not colours
        channels = [_compressed(each, True, quality) for each in np.moveaxis(pixels, 3, 0)]
        return np.stack(channels, axis=3)
    if stacked:
        return np.array([_compressed(plane, False, quality) for plane in pixels])
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=quality)
    return np.asarray(Image.open(file))
