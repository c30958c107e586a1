"""What every format decodes to."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from triagate.arrays import Array
from triagate.errors import BadInput, TooLarge

if TYPE_CHECKING:
    from PIL import Image

    from triagate.inputs.scope import Tags

MAX_PIXELS = 2**27  # of one image: about 11,500 x 11,500; a mammogram has a fifth of that
MAX_PARTS = 20_000  # of one case: frames, pages, or files in a zip
MAX_DECODED_BYTES = 2**31  # of one case: 4,096 CT slices
ORIENTATION = 274  # the tag's number, in EXIF and TIFF


class Decoded(NamedTuple):
    """A table row, or an image or volume at full size and depth with white high.

    An image is H x W, and a `stacked` one (a volume, or frames) has a third axis before those.
    Channels, if there are several, come last. Values are uint8 or uint16 over the type's whole
    range, or floats in 0..1, unless they are `measured`: in their own units, with no known white.
    """

    values: Array
    patient: str | None = None  # serves `build`'s split alone, and is never stored
    stacked: bool = False
    measured: bool = False
    spacing: tuple[float, ...] | None = None  # in mm, along each spatial axis
    affine: Array | None = None  # from a volume's indices to RAS+ mm
    tags: Tags | None = None
    shown: Callable[[], Array] | None = None  # measured values through the file's own window
    unwindowed: Callable[[], Array] | None = None  # the reverse: a windowed image's measured values
    coded: Callable[[], tuple[Array, Array, Array]] | None = None  # both, as `deep` keeps them
    untagged: Callable[[], bytes] | None = None  # the same pixels, still compressed

    @property
    def shape(self) -> tuple[int, ...]:
        """Without the channels."""
        return self.values.shape[: 2 + self.stacked]


def check_size(pixels: int) -> None:
    if pixels > MAX_PIXELS:
        raise TooLarge(f"The image has {pixels:,} pixels, and the limit is {MAX_PIXELS:,}.")


def check_bytes(shape: Sequence[int], item_size: int = 1) -> None:
    if (size := math.prod(map(int, shape)) * item_size) > MAX_DECODED_BYTES:
        raise TooLarge(
            f"The input comes to {size // 2**20:,} MiB when decoded, and the limit is "
            f"{MAX_DECODED_BYTES // 2**20:,} MiB."
        )


def white(pixels: Array) -> int:
    return (1 << 8 * pixels.itemsize) - 1 if pixels.dtype.kind == "u" else 1


def exif_orientation(picture: Image.Image) -> int | None:
    return picture.getexif().get(ORIENTATION)


def upright(pixels: Array, orientation: int | None) -> Array:
    """Apply an orientation as EXIF and TIFF number them."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    rows, columns = orientation in (3, 4, 7, 8), orientation in (2, 3, 6, 7)
    return pixels[:: -1 if rows else 1, :: -1 if columns else 1]


def without_spare_channels(pixels: Array) -> Array:
    """Give a grey image the same form, however many channels it was saved with."""
    if pixels.ndim == 2:
        return pixels
    if pixels.shape[2] <= 2:
        return pixels[..., 0]
    # The middle pixel or row settles most colour images without a pass over the rest.
    row = pixels[len(pixels) // 2]
    red, green, blue = row[len(row) // 2].tolist()[:3]
    if not red == green == blue:
        return pixels[..., :3]
    channels = pixels.shape[2]
    for part in (row[None], pixels):
        # Neighbours in memory are compared several times faster than channels.
        flat = part.reshape(len(part), -1)
        steps = (flat[:, :-1] != flat[:, 1:]).any(axis=0)
        if steps[::channels].any() or steps[1::channels].any():
            return pixels[..., :3]
    return pixels[..., 0]


def has_varying_alpha(pixels: Array) -> bool:
    """Whether a second or fourth channel, which would be dropped, says anything."""
    return pixels.shape[2:] in ((2,), (4,)) and pixels[..., -1].min() != pixels[..., -1].max()


def image(pixels: Array, untagged: Callable[[], bytes] | None = None) -> Decoded:
    return Decoded(without_spare_channels(pixels), untagged=untagged)


def from_array(pixels: Array, stacked: bool = False) -> Decoded:
    """An image or a volume that is held as numbers, with nothing said about them."""
    if stacked:
        if pixels.ndim == 4 and pixels.shape[0] < pixels.shape[3]:
            pixels = np.moveaxis(pixels, 0, -1)
        if pixels.ndim not in (3, 4) or not pixels.size:
            raise BadInput(
                f"A volume is D x H x W, with any channels first or last, and this array is "
                f"{pixels.shape}.",
                "wrong_shape",
            )
        return from_numbers(pixels, stacked)
    if pixels.ndim == 3 and pixels.shape[0] in (1, 3) and pixels.shape[2] > 4:
        pixels = np.moveaxis(pixels, 0, -1)
    if pixels.ndim not in (2, 3) or (pixels.ndim == 3 and pixels.shape[2] > 4) or not pixels.size:
        raise BadInput(
            f"An image is H x W or H x W x 3, and this array is {pixels.shape}.", "wrong_shape"
        )
    check_size(pixels.shape[0] * pixels.shape[1])
    decoded = from_numbers(pixels, stacked)
    if has_varying_alpha(decoded.values):
        raise BadInput(
            f"An image has 1 or 3 channels, and this array has {pixels.shape[2]}.", "wrong_shape"
        )
    return decoded._replace(values=without_spare_channels(decoded.values))


def from_numbers(values: Array, stacked: bool) -> Decoded:
    if values.dtype.kind not in "buif":
        raise BadInput("Pixels must be real numbers, and these are not.", "bad_value")
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    if stacked and values.shape[3:] == (1,):
        values = values[..., 0]
    measured = values.dtype not in (np.uint8, np.uint16)
    if values.dtype.kind in "bf":
        with np.errstate(over="ignore"):
            values = values.astype(np.float32, copy=False)
        least, most = values.min(), values.max()
        if not (np.isfinite(least) and np.isfinite(most)):
            raise BadInput("Some pixels are NaN or infinite.", "bad_value")
        measured = bool(least < 0 or most > 1)
    return Decoded(values, stacked=stacked, measured=measured)
