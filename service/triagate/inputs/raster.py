"""PNG and JPEG, through Pillow."""

import io

import numpy as np
from PIL import ImageOps, JpegImagePlugin, PngImagePlugin

from triagate.errors import BadInput
from triagate.inputs.decoded import Decoded, check_size, image

_PNG, _JPEG = b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff"
# Pillow's convert() would clip 16-bit grey to white.
_AS_STORED = {"L", "LA", "RGB", "RGBA", "I;16"}


def recognises(content: bytes) -> bool:
    return content.startswith((_PNG, _JPEG))


def decode(content: bytes) -> Decoded:
    is_png = content.startswith(_PNG)
    reader = PngImagePlugin.PngImageFile if is_png else JpegImagePlugin.JpegImageFile
    try:
        with reader(io.BytesIO(content)) as picture:
            check_size(picture.width * picture.height)
            if getattr(picture, "n_frames", 1) > 1:
                raise BadInput("The PNG is an animation. Send one frame.", "wrong_shape")
            ImageOps.exif_transpose(picture, in_place=True)
            pixels = np.asarray(picture if picture.mode in _AS_STORED else picture.convert("RGBA"))
    except BadInput:
        raise
    except Exception:  # Pillow reports damage through many types
        raise BadInput(f"The {reader.format} file is damaged or cut short.") from None
    return image(pixels)
