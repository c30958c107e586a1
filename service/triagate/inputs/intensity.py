"""From a channel's values to the scale that the model was trained on."""

from typing import NamedTuple

import numpy as np

from triagate.arrays import Array
from triagate.errors import BadInput
from triagate.inputs.decoded import Decoded, white
from triagate.spec import InputSpec

_CHUNK = 2**20


class Levels(NamedTuple):
    """`zero` becomes 0, and `zero + unit` becomes 1."""

    zero: float
    unit: float
    clipped: bool = False  # to 0..1


def check_units(decoded: Decoded, spec: InputSpec) -> None:
    if spec.intensity == "file" and decoded.measured:
        raise BadInput(
            f"Pixels must be uint8, uint16, or floats in 0..1, and these {decoded.values.dtype} "
            "values have no known white. Save them as they were before normalisation, or state "
            "[input] intensity, window or percentiles in model.toml.",
            "unknown_range",
        )
    if spec.intensity == "window" and not decoded.measured:
        raise BadInput(
            "The model's window is in the scanner's units, and this input is a picture that has "
            "lost them. Send DICOM or NIfTI.",
            "unknown_range",
        )


def levels(channel: Array, spec: InputSpec) -> Levels:
    if spec.intensity == "file":
        return Levels(0, white(channel))
    if spec.window:
        return Levels(spec.window.low, spec.window.high - spec.window.low, clipped=True)
    if spec.percentiles:
        return _between_percentiles(channel, spec.percentiles)
    if spec.intensity == "raw":
        return Levels(0, 1)
    return _standard(channel, nonzero=spec.intensity == "zscore_nonzero")


def displayed(decoded: Decoded) -> Array:
    """For a person to see: unsigned integers over their whole range, or floats in 0..1."""
    if not decoded.measured:
        return decoded.values
    if decoded.shown:
        return decoded.shown()
    values = decoded.values.astype(np.float32)
    values -= values.min()
    values /= values.max() or 1
    return values


def _between_percentiles(channel: Array, percents: list[float]) -> Levels:
    if channel.dtype.kind in "iu" and channel.itemsize <= 2 and channel.size > 2**16:
        low, high = _by_counting(channel, percents)
    else:
        low, high = np.percentile(channel.astype(np.float32), percents, overwrite_input=True)
    return Levels(float(low), float(high - low) or 1e-30, clipped=True)


def _by_counting(channel: Array, percents: list[float]) -> Array:
    """NumPy's percentiles, without its copy and its sort."""
    least = int(np.iinfo(channel.dtype).min)
    counts = np.zeros(2**16, np.int64)
    for chunk in _chunks(channel):
        counts += np.bincount(chunk.astype(np.intp) - least, minlength=len(counts))
    ranks = np.array(percents) / 100 * (channel.size - 1)
    under, over = np.searchsorted(counts.cumsum(), [np.floor(ranks), np.ceil(ranks)], "right")
    return np.asarray(least + under + (over - under) * (ranks % 1))


def _standard(channel: Array, nonzero: bool) -> Levels:
    count = int(np.count_nonzero(channel) if nonzero else channel.size) or 1
    mean = float(channel.sum(dtype=np.float64)) / count
    squares = 0.0
    for chunk in _chunks(channel):
        away = (chunk[chunk != 0] if nonzero else chunk).astype(np.float64) - mean
        squares += float(np.square(away, out=away).sum())
    return Levels(mean, (squares / count) ** 0.5 or 1)


def _chunks(channel: Array) -> list[Array]:
    flat = channel.ravel("K")
    return [flat[start : start + _CHUNK] for start in range(0, len(flat), _CHUNK)]
