"""PNG. The usual kinds go through Rust's decoder, which is twice as fast as libpng."""

import io
import struct
from contextlib import suppress
from functools import partial

import imagecodecs
import kornia_rs
import numpy as np

from triagate.arrays import Array
from triagate.errors import BadInput
from triagate.inputs.decoded import Decoded, check_size, exif_orientation, image, upright

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_HEADER = struct.Struct(">IIBB")  # width, height, depth and colour type
_CHUNK = struct.Struct(">I4s")
_MODES = {0: "mono", 2: "rgb", 6: "rgba"}  # by colour type
_NOTHING_HIDDEN = (0, 2)  # no alpha and no palette
_END = b"\0\0\0\0IEND\xae\x42\x60\x82"


def recognises(content: bytes) -> bool:
    return content.startswith(_SIGNATURE)


def decode(content: bytes) -> Decoded:
    try:
        width, height, depth, colour = _HEADER.unpack_from(content, 16)
        check_size(width * height)
        chunks = _chunks(content)
        if b"acTL" in chunks:
            raise BadInput("The PNG is an animation. Send one frame.", "wrong_shape")
        pixels = _pixels(content, (height, width), depth, colour)
        if b"eXIf" in chunks:
            from PIL.PngImagePlugin import PngImageFile

            return image(upright(pixels, exif_orientation(PngImageFile(io.BytesIO(content)))))
    except BadInput:
        raise
    except Exception:  # codecs report damage through many types
        raise BadInput("The PNG file is damaged or cut short.") from None
    return image(pixels, partial(_untagged, content, chunks) if colour in _NOTHING_HIDDEN else None)


def _pixels(content: bytes, shape: tuple[int, int], depth: int, colour: int) -> Array:
    if depth >= 8 and colour in _MODES:
        codec = kornia_rs.io
        with suppress(Exception):  # libpng has the last word on a file that this one refuses
            read = codec.decode_image_png_u8 if depth == 8 else codec.decode_image_png_u16
            return np.asarray(read(content, shape, _MODES[colour]))
    return imagecodecs.png_decode(content)


def _chunks(content: bytes) -> dict[bytes, slice]:
    """Where the first unbroken run of each kind of chunk lies."""
    found: dict[bytes, slice] = {}
    place, last = len(_SIGNATURE), len(content) - _CHUNK.size
    while place <= last and b"IEND" not in found:
        length, kind = _CHUNK.unpack_from(content, place)
        start, place = place, place + length + 12  # with its length, kind and checksum
        if not kind.isalpha():  # damage, which the codec will judge
            break
        if (run := found.get(kind)) is None:
            found[kind] = slice(start, place)
        elif run.stop == start:
            found[kind] = slice(run.start, place)
    return found


def _untagged(content: bytes, chunks: dict[bytes, slice]) -> bytes:
    """The header and the pixels, without any other chunk."""
    view = memoryview(content)
    return b"".join([_SIGNATURE, view[chunks[b"IHDR"]], view[chunks[b"IDAT"]], _END])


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
