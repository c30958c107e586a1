"""Masks: a class's position for each pixel, on the grid that `decode` gives the input."""

import io

import imagecodecs
import numpy as np

from triagate.arrays import Array
from triagate.errors import BadInput, UnknownFormat
from triagate.inputs import nifti, npy, png, tiff
from triagate.inputs.decoded import Decoded, exif_orientation, has_varying_alpha, upright, white

_PALETTE = b"\x03"  # PNG's colour type
_ALIGNED_WITHIN = 0.25  # of a voxel


def decode_mask(content: bytes, like: Decoded | None = None) -> Array:
    """Given `like`, its input, a NIfTI mask is turned to match it, and must lie on it."""
    if nifti.recognises(content):
        return mask_from_array(_aligned(nifti.decode(content), like))
    if npy.recognises(content):
        return mask_from_array(npy.read(content))
    if tiff.recognises(content):
        pages = tiff.read(content, shown=False)
        return mask_from_array(pages[0] if len(pages) == 1 else pages)
    if not png.recognises(content):
        raise UnknownFormat("A mask is a PNG, TIFF, NIfTI or .npy file, and this is not.")
    values = png.decode(content).values
    if content[25:26] == _PALETTE:
        from PIL import Image

        picture = Image.open(io.BytesIO(content))
        values = upright(np.asarray(picture), exif_orientation(picture))
    elif values.ndim == 3:
        raise BadInput("The mask is in colour. Save class numbers, as grey values or a palette.")
    elif values.min() == values.max() and has_varying_alpha(imagecodecs.png_decode(content)):
        raise BadInput(
            "The mask is drawn in transparency alone. Save class numbers as grey values."
        )
    elif (depth := content[24]) < 8:  # libpng stretches these to 0..255
        values = values // (255 // (2**depth - 1))
    return mask_from_array(values)


def mask_from_array(values: Array) -> Array:
    if values.dtype.kind not in "buif" or not values.size:
        raise BadInput("A mask holds class numbers, and this one does not.", "bad_value")
    most = values.max()
    if not (values.min() >= 0 and most < 2**16):
        raise BadInput("A mask holds class numbers from 0, and this one does not.", "bad_value")
    mask: Array = values.astype(np.uint8 if most < 256 else np.uint16)
    if values.dtype.kind == "f" and np.abs(values - mask).max() > 0:
        raise BadInput("The mask has fractions. Resize masks by nearest neighbour.", "bad_value")
    if most == white(mask) and ((mask == 0) | (mask == most)).all():
        return (mask > 0).astype(np.uint8)
    return mask


def _aligned(mask: Decoded, like: Decoded | None) -> Array:
    if like is None or like.affine is None or mask.affine is None or mask.values.ndim != 3:
        return mask.values
    axes, flipped = nifti.turning(mask.affine, like.affine)
    values = np.flip(mask.values.transpose(axes), flipped)
    if values.shape == like.shape:
        corners = np.array(list(np.ndindex(2, 2, 2))) * (np.array(mask.shape) - 1)
        to_input = np.linalg.inv(like.affine) @ mask.affine
        found = corners @ to_input[:3, :3].T + to_input[:3, 3]
        expected = corners[:, axes]
        for axis in flipped:
            expected[:, axis] = like.shape[axis] - 1 - expected[:, axis]
        if np.abs(found - expected).max() > _ALIGNED_WITHIN:
            raise BadInput("The mask's affine puts it elsewhere than its input.", "wrong_shape")
    return values
