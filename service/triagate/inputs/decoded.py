"""What every format decodes to."""

from dataclasses import dataclass

import numpy as np
from PIL import ExifTags, Image

from triagate.arrays import Array
from triagate.errors import BadInput, TooLarge

MAX_PIXELS = 2**27  # about 11,500 x 11,500; a mammogram has a fifth of that


@dataclass(frozen=True)
class Decoded:
    """A table row, or an image at full size and depth with white high.

    An image is H x W or H x W x 3: uint8 or uint16 over the type's whole range, or floats in 0..1.
    `patient` serves `build`'s split alone, and is never stored.
    """

    values: Array
    patient: str | None = None


def check_size(pixels: int) -> None:
    if pixels > MAX_PIXELS:
        raise TooLarge(f"The image has {pixels:,} pixels, and the limit is {MAX_PIXELS:,}.")


def white(pixels: Array) -> int:
    return int(np.iinfo(pixels.dtype).max) if pixels.dtype.kind == "u" else 1


def upright(pixels: Array, picture: Image.Image) -> Array:
    """Apply the EXIF orientation of `picture`."""
    orientation = picture.getexif().get(ExifTags.Base.Orientation)
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    rows, columns = orientation in (3, 4, 7, 8), orientation in (2, 3, 6, 7)
    return pixels[:: -1 if rows else 1, :: -1 if columns else 1]


def image(pixels: Array, patient: str | None = None) -> Decoded:
    """Give grey the same form, however many channels it was saved with."""
    if pixels.ndim == 3 and pixels.shape[2] <= 2:
        pixels = pixels[..., 0]
    elif pixels.ndim == 3:
        red, green, blue = (pixels[..., channel] for channel in range(3))
        grey = not ((red != green).any() or (red != blue).any())
        pixels = red if grey else pixels[..., :3]
    return Decoded(pixels, patient)


def from_array(pixels: Array) -> Decoded:
    """An image that a data set holds as numbers, and not as a file."""
    if pixels.ndim == 3 and pixels.shape[0] in (1, 3) and pixels.shape[2] > 4:
        pixels = np.moveaxis(pixels, 0, -1)
    if pixels.ndim not in (2, 3) or (pixels.ndim == 3 and pixels.shape[2] > 4) or not pixels.size:
        raise BadInput(f"An image is H x W or H x W x 3, and this array is {pixels.shape}.")
    if pixels.dtype not in (np.uint8, np.uint16):
        if pixels.dtype.kind != "f" or not ((pixels >= 0) & (pixels <= 1)).all():
            raise BadInput(
                f"Pixels must be uint8, uint16, or floats in 0..1, and these {pixels.dtype} "
                "values are not. Save them as they were before normalisation."
            )
        pixels = pixels.astype(np.float32)
    return image(pixels)
