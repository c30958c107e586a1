"""JPEG, through Pillow."""

import io

import numpy as np
from PIL import JpegImagePlugin

from triagate.errors import BadInput
from triagate.inputs.decoded import Decoded, check_size, exif_orientation, image, upright


def recognises(content: bytes) -> bool:
    return content.startswith(b"\xff\xd8\xff")


def decode(content: bytes) -> Decoded:
    try:
        with JpegImagePlugin.JpegImageFile(io.BytesIO(content)) as picture:
            check_size(picture.width * picture.height)
            pixels = np.asarray(picture.convert("RGB") if picture.mode == "CMYK" else picture)
            return image(upright(pixels, exif_orientation(picture)))
    except BadInput:
        raise
    except Exception:  # codecs report damage through many types
        raise BadInput("The JPEG file is damaged or cut short.") from None
