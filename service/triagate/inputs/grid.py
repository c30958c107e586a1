"""The way from an input's own grid to the model's, and back: turn, scale, then crop or pad."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from triagate.arrays import Array, Floats
from triagate.errors import BadInput
from triagate.inputs import nifti, png
from triagate.inputs.decoded import Decoded, check_bytes
from triagate.inputs.resample import Shape, copied, nearest, resized, sampled
from triagate.spec import InputSpec

_Box = tuple[slice, ...]


class Grid(NamedTuple):
    shape: Shape  # the input's own, in the order of `Decoded.values`
    scaled: Shape  # after turning and scaling
    model: Shape  # after cropping or padding
    axes: Shape = ()  # the input's axis that becomes each of the model's; () leaves them be
    flipped: Shape = ()  # those of the model's axes that run the other way
    spacing: tuple[float, ...] | None = None  # the input's own, like `affine`
    affine: Array | None = None

    def restore(self, values: Floats, fill: Sequence[float] | Floats) -> Floats:
        """K x `model` to K x `shape`. Channel k is `fill[k]` where a crop cut the input away."""
        restored = np.empty((len(values), *self.shape), np.float32)
        for channel, outside, target in zip(values, fill, restored, strict=True):
            whole = centred(channel, self.scaled, float(outside), back=True)
            if self.axes:  # first, while it is small
                whole = copied(
                    np.flip(whole, self.flipped).transpose(*np.argsort(self.axes)), np.float32
                )
            same = whole.shape == self.shape
            target[...] = whole if same else resized(whole, self.shape, partial(sampled, False))
        return restored

    def to_model(self, mask: Array) -> Array:
        """An integer mask of `shape`, on the model's grid. Padding is background."""
        if mask.shape != self.shape:
            raise BadInput(
                f"The mask is {sides(mask.shape)}, and its input is {sides(self.shape)}.",
                "wrong_shape",
            )
        return centred(nearest(copied(self.turn(mask), mask.dtype), self.scaled), self.model)

    def file(self, values: Array) -> tuple[bytes, str]:
        """A mask (integers) or a map (floats; in 0..1 for images) of `shape`, with its suffix."""
        if values.dtype.kind != "f":
            values = values.astype(np.uint8 if values.max() < 256 else np.uint16, copy=False)
        if len(self.shape) == 2:
            return png.encode(values), ".png"
        return nifti.compress(nifti.encode(values, self.affine, self.spacing)), ".nii.gz"

    def turn(self, values: Array) -> Array:
        """A view with the model's axes."""
        return np.flip(values.transpose(self.axes), self.flipped) if self.axes else values


def plan(decoded: Decoded, spec: InputSpec) -> Grid:
    shape, spacing, affine = decoded.shape, decoded.spacing, decoded.affine
    axes, flipped = _turning(affine, spec.orientation)
    turned = tuple(shape[axis] for axis in axes) if axes else shape
    model = tuple(spec.size)
    if spec.spacing:
        if spacing is None:
            raise BadInput(
                "The model needs the size of a pixel, and the input does not state it. Send "
                "DICOM or NIfTI.",
                "no_spacing",
            )
        lengths = np.multiply(shape, spacing)[list(axes) or slice(None)]
        scaled = tuple(max(1, round(side)) for side in (lengths / spec.spacing).tolist())
    elif spec.tile or spec.fit == "centre":
        scaled = turned
    elif spec.fit == "resize":
        scaled = model
    else:
        scaled = _in_proportion(turned, spec)
    model = model or tuple(map(max, scaled, spec.tile, strict=True))
    if not turned == scaled == model:
        # A header alone can ask for any size, and a long axis may be the last to shrink.
        check_bytes([spec.channels, *map(max, scaled, model, strict=True)], 4)
        for axis, side in enumerate(turned):
            check_bytes([side, *scaled[:axis], *scaled[axis + 1 :]], 4)
    return Grid(shape, scaled, model, axes, flipped, spacing, affine)


def centred(values: Array, shape: Shape, fill: float = 0, back: bool = False) -> Array:
    """Crop or pad about the middle. `back` undoes that, to the pixel."""
    if values.shape == shape:
        return values
    if back:
        target, source = _common(shape, values.shape)
    else:
        source, target = _common(values.shape, shape)
    result = np.full(shape, fill, values.dtype)
    result[target] = values[source]
    return result


def sides(shape: Shape) -> str:
    return " x ".join(map(str, shape))


def _common(scaled: Shape, model: Shape) -> tuple[_Box, _Box]:
    """Where the part that both grids hold lies in each."""
    source, target = [], []
    for has, takes in zip(scaled, model, strict=True):
        # Halves are rounded as torchvision's centre crop rounds them.
        cut, added = max(0, round((has - takes) / 2)), max(0, (takes - has) // 2)
        source.append(slice(cut, cut + min(has, takes)))
        target.append(slice(added, added + min(has, takes)))
    return tuple(source), tuple(target)


def _in_proportion(shape: Shape, spec: InputSpec) -> Shape:
    wanted = [int(side / spec.crop_fraction + 1e-6) for side in spec.size]
    choose = max if spec.fit == "crop" else min
    new, old = choose(zip(wanted, shape, strict=True), key=lambda pair: pair[0] / pair[1])
    return tuple(max(1, side * new // old) for side in shape)


def _turning(affine: Array | None, orientation: str) -> tuple[Shape, Shape]:
    if affine is None or orientation == "file":
        return (), ()
    return nifti.turning(affine, orientation)
