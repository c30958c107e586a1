"""What `triagate inspect` reports: facts, values and a picture, with nothing that identifies."""

from typing import NamedTuple

import numpy as np

from triagate.arrays import Array, Floats
from triagate.errors import SetupError
from triagate.inputs import nifti, png
from triagate.inputs.decoded import Decoded, white
from triagate.inputs.grid import sides
from triagate.inputs.intensity import displayed
from triagate.inputs.resample import nearest
from triagate.inputs.scope import outside
from triagate.inputs.tensor import prepare
from triagate.spec import InputSpec

_LEAST_SIDE = 256  # of a picture; a smaller one is enlarged, pixel for pixel
_MOST_CHANNELS = 8


class Seen(NamedTuple):
    facts: dict[str, str]
    values: Floats
    shown: Decoded  # in 0..1


def as_decoded(decoded: Decoded) -> Seen:
    pixels = displayed(decoded)
    values = np.ascontiguousarray(np.divide(pixels, white(pixels), dtype=np.float32))
    facts = _facts(decoded) | {"Shown as": _summary(values)}
    return Seen(facts, values, decoded._replace(values=values, measured=False))


def as_the_model_sees(decoded: Decoded, spec: InputSpec) -> Seen:
    tensor, blank, _, grid = prepare(decoded, spec)
    if grid is None:
        facts = {"Row": f"{len(tensor)} values", "Tensor": _summary(tensor)}
        return Seen(facts, tensor, decoded)
    facts = _facts(decoded)
    if grid.axes:
        facts["Turned to"] = spec.orientation
    if grid.scaled != grid.model:
        facts["Scaled to"] = f"{sides(grid.scaled)}, then cropped or padded to {sides(grid.model)}"
    facts["Tensor"] = f"{sides(tensor.shape)}, {_summary(tensor)}"
    if spec.tile:
        facts["Tiles"] = f"{sides(tuple(spec.tile))}, overlapping by {spec.overlap:.0%}"
    if blank:
        facts["Blank"] = "the model sees one value everywhere, so the case goes to review"
    if spec.scope:
        unmet = ", ".join(outside(decoded.tags, spec.scope))
        facts["Scope"] = f"outside ({unmet}), so the case goes to review" if unmet else "inside"
    values = np.moveaxis(tensor, 0, -1) * np.array(spec.std, np.float32)
    values += np.array(spec.mean, np.float32)
    values = values[..., 0] if spec.channels == 1 else values
    unbounded = spec.intensity in ("zscore", "zscore_nonzero", "raw")
    shown = Decoded(values, stacked=decoded.stacked, measured=unbounded)
    return Seen(facts, tensor, shown._replace(values=displayed(shown), measured=False))


def picture(shown: Decoded) -> bytes:
    """A PNG file. A volume gives its middle slice along each axis, in a row for each channel."""
    values = shown.values
    if values.ndim == 1:
        raise SetupError("A table row has no picture. Leave out --png.")
    if shown.stacked:
        together = values.shape[3:] in ((), (3,))
        channels = [values] if together else np.moveaxis(values, -1, 0)[:_MOST_CHANNELS]
        values = np.concatenate([_slices(channel, shown.spacing) for channel in channels])
    height, width = values.shape[:2]
    factor = -(-_LEAST_SIDE // max(height, width // (1 + 2 * shown.stacked)))
    pixels = np.rint(values.clip(0, 1) * 255).astype(np.uint8)
    return png.encode(pixels.repeat(factor, 0).repeat(factor, 1))


def _slices(volume: Array, spacing: tuple[float, ...] | None) -> Array:
    lengths = np.multiply(volume.shape[:3], spacing or 1)
    shape = np.ceil(lengths / lengths.max() * max(volume.shape[:3])).astype(int).tolist()
    cuts = []
    for axis in range(3):
        cut = volume.take(volume.shape[axis] // 2, axis)
        cut = nearest(cut, (*shape[:axis], *shape[axis + 1 :], *volume.shape[3:]))
        margins = [(0, max(shape[:2]) - len(cut)), (0, 2), (0, 0)]
        cuts.append(np.pad(cut, margins[: cut.ndim]))
    return np.concatenate(cuts, axis=1)


def _facts(decoded: Decoded) -> dict[str, str]:
    values = decoded.values
    count = values.shape[-1] if values.ndim > len(decoded.shape) else 1
    channels = "grey" if count == 1 else f"{count} channels"
    kind = "Image" if not decoded.stacked else "Frames" if decoded.spacing is None else "Volume"
    facts = {kind: f"{sides(decoded.shape)}, {channels}"}
    if decoded.spacing:
        facts["Spacing"] = " x ".join(f"{side:.4g}" for side in decoded.spacing) + " mm"
    if decoded.affine is not None:
        facts["Axes"] = nifti.letters(decoded.affine)
    for key, found in decoded.tags._asdict().items() if decoded.tags else ():
        if given := sorted(found - {""}):
            text = "".join(letter for letter in ", ".join(given) if letter.isprintable())
            facts[key.replace("_", " ").capitalize()] = text
    return facts | {"Values": f"{values.dtype}, {_summary(values)}"}


def _summary(values: Array) -> str:
    return f"{values.min():.4g} to {values.max():.4g}, mean {values.mean(dtype=np.float64):.4g}"
