"""PNG, through libpng: faster than Pillow, and it keeps 16-bit colour."""

import io
import struct

import imagecodecs
import numpy as np
from PIL import PngImagePlugin

from triagate.arrays import Array
from triagate.errors import BadInput
from triagate.inputs.decoded import Decoded, check_size, exif_orientation, image, upright


def recognises(content: bytes) -> bool:
    return content.startswith(b"\x89PNG\r\n\x1a\n")


def decode(content: bytes) -> Decoded:
    try:
        width, height = struct.unpack_from(">II", content, 16)
        check_size(width * height)
        if b"\0\0\0\x08acTL" in content[: content.find(b"IDAT")]:
            raise BadInput("The PNG is an animation. Send one frame.", "wrong_shape")
        pixels = imagecodecs.png_decode(content)
        if b"eXIf" in content:
            picture = PngImagePlugin.PngImageFile(io.BytesIO(content))
            pixels = upright(pixels, exif_orientation(picture))
    except BadInput:
        raise
    except Exception:  # codecs report damage through many types
        raise BadInput("The PNG file is damaged or cut short.") from None
    return image(pixels)


def encode(pixels: Array) -> bytes:
    return bytes(imagecodecs.png_encode(np.ascontiguousarray(integers(pixels)), level=1))


def integers(pixels: Array) -> Array:
    """Floats in 0..1 become 16 bits."""
    if pixels.dtype.kind != "f":
        return pixels
    scaled = pixels.clip(0, 1, dtype=np.float32)
    scaled[np.isnan(scaled)] = 0
    scaled *= 65535
    return np.asarray(np.rint(scaled, out=scaled).astype(np.uint16))
