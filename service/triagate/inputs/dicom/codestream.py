"""What a compressed frame says of itself, read before a codec is trusted with it.

Codecs allocate what the header asks for, and fill in whatever is missing without a word. These
functions raise ValueError or struct.error unless the frame is whole.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

START_OF_SCAN = 0xDA
_END = b"\xff\xd9"
_JPEG_FRAMES = {0xC0, 0xC1, 0xC2, 0xC3, 0xC9, 0xCA, 0xCB, 0xF7}  # the last is JPEG-LS
_JPEG_LOSSLESS = {0xC3, 0xCB, 0xF7}
_START_OF_TILE = b"\xff\x90"


class Header(NamedTuple):
    shape: tuple[int, int, int]  # rows, columns, samples
    precision: int
    signed: bool = False
    lossless: bool = False
    ycbcr: bool | None = None  # where the frame itself says


def jpeg(frame: bytes) -> Header:
    """JPEG and JPEG-LS."""
    if _END not in frame.rstrip(b"\0\xff")[-4:]:
        raise ValueError
    ycbcr = None
    for marker, start, end in segments(frame):
        body = frame[start + 4 : end]
        if marker in _JPEG_FRAMES:
            precision, rows, columns, samples = struct.unpack_from(">BHHB", body)
            ycbcr = False if body[6::3].upper() == b"RGB" else ycbcr
            lossless = marker in _JPEG_LOSSLESS
            return Header((rows, columns, samples), precision, False, lossless, ycbcr)
        if marker == 0xEE and body.startswith(b"Adobe") and len(body) > 11:
            ycbcr = body[11] != 0
        elif marker == 0xE0 and body.startswith(b"JFIF") and ycbcr is None:
            ycbcr = True
    raise ValueError


def segments(frame: bytes, place: int = 2) -> Iterator[tuple[int, int, int]]:
    """Each JPEG segment's marker, start and end, from `place` up to the next scan's header."""
    marker = None
    while marker != START_OF_SCAN:
        lead, marker, length = struct.unpack_from(">BBH", frame, place)
        if lead != 0xFF:
            raise ValueError
        if marker == 0xFF:  # padding
            place += 1
        else:
            yield marker, place, (place := place + 2 + length)


def jpeg_2000(frame: bytes) -> Header:
    """HTJ2K too, bare or in a JP2 box."""
    place = frame.index(b"\xff\x4f\xff\x51") + 2
    *grid, samples, depth = struct.unpack_from(">8IHB", frame, place + 6)
    right, bottom, left, top, tile_width, tile_height, tile_left, tile_top = grid
    while frame[place : place + 2] != _START_OF_TILE:
        place += 2 + struct.unpack_from(">H", frame, place + 2)[0]
    tiles = set()
    while frame[place : place + 2] == _START_OF_TILE:
        tile, length = struct.unpack_from(">HI", frame, place + 4)
        tiles.add(tile)
        place = place + length if length else frame.rindex(_END, place)
    expected = -((tile_left - right) // tile_width) * -((tile_top - bottom) // tile_height)
    if frame[place : place + 2] != _END or len(tiles) != expected:
        raise ValueError
    return Header((bottom - top, right - left, samples), (depth & 0x7F) + 1, depth >= 0x80)
