"""JPEG. A plain file goes straight to libjpeg-turbo, and any other through Pillow."""

import io
import re
import struct

import imagecodecs
import numpy as np

from triagate.errors import BadInput
from triagate.inputs.decoded import Decoded, check_size, exif_orientation, image, upright
from triagate.inputs.dicom import codestream

_JFIF, _EXIF, _ADOBE = 0xE0, 0xE1, 0xEE
_HUFFMAN_FRAMES = {0xC0, 0xC1, 0xC2}
_CODING = {*_HUFFMAN_FRAMES, 0xC4, 0xDB, 0xDD, codestream.START_OF_SCAN}
_BARE_JFIF = b"\xff\xe0\0\x10JFIF\0\x01\x01\0\0\x01\0\x01\0\0"
_BARE_ADOBE = b"\xff\xee\0\x0eAdobe\0\x64\0\0\0\0"  # and then the colour transform
_END_OF_SCAN = re.compile(rb"\xff[^\0\xd0-\xd7\xff]")
_START, _END = b"\xff\xd8", b"\xff\xd9"


def recognises(content: bytes) -> bool:
    return content.startswith(b"\xff\xd8\xff")


def decode(content: bytes) -> Decoded:
    try:
        # The copy that is kept is the one that is decoded, so a reader sees what the model saw.
        if _is_plain(content) and (bare := _untagged(content)):
            return image(imagecodecs.jpeg_decode(bare), lambda: bare)
        return _through_pillow(content)
    except BadInput:
        raise
    except Exception:  # codecs report damage through many types
        raise BadInput("The JPEG file is damaged or cut short.") from None


def _is_plain(content: bytes) -> bool:
    """Whole, of 8 bits, grey or in three colours, and with no orientation to apply."""
    try:
        markers = {marker for marker, _, _ in codestream.segments(content)}
        (rows, columns, samples), precision, *_ = codestream.jpeg(content)
    except ValueError, struct.error:
        return False
    check_size(rows * columns)
    usual = precision == 8 and samples in (1, 3) and not _HUFFMAN_FRAMES.isdisjoint(markers)
    return usual and (_EXIF not in markers or _orientation(content) in (None, 1))


def _orientation(content: bytes) -> int | None:
    from PIL.JpegImagePlugin import JpegImageFile

    return exif_orientation(JpegImageFile(io.BytesIO(content)))


def _through_pillow(content: bytes) -> Decoded:
    from PIL.JpegImagePlugin import JpegImageFile

    with JpegImageFile(io.BytesIO(content)) as picture:
        check_size(picture.width * picture.height)
        pixels = np.asarray(picture.convert("RGB") if picture.mode == "CMYK" else picture)
        return image(upright(pixels, exif_orientation(picture)))


def _untagged(content: bytes) -> bytes | None:
    """The tables and scans, and what says how colour is coded. None if there is any surprise."""
    parts, place = [_START], len(_START)
    try:
        while not content.startswith(_END, place):
            for marker, start, end in codestream.segments(content, place):
                body = content[start + 4 : end]
                if marker in _CODING:
                    parts.append(content[start:end])
                elif marker == _JFIF and body.startswith(b"JFIF\0") and len(body) >= 14:
                    parts.append(_BARE_JFIF)
                elif marker == _ADOBE and body.startswith(b"Adobe") and len(body) >= 12:
                    parts.append(_BARE_ADOBE + body[11:12])
                elif marker < _JFIF:  # neither an application's notes nor a comment
                    return None
            if not (found := _END_OF_SCAN.search(content, end)):
                return None
            parts.append(content[end : (place := found.start())])
    except ValueError, struct.error:
        return None
    return b"".join([*parts, _END])
