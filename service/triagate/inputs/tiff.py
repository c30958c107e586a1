"""TIFF, through tifffile, which keeps every depth. Several pages are a stack."""

import io
import logging
from collections.abc import Iterator
from typing import Any

import numpy as np

from triagate.arrays import Array
from triagate.errors import BadInput, TooLarge
from triagate.inputs.decoded import (
    MAX_PARTS,
    ORIENTATION,
    Decoded,
    check_bytes,
    check_size,
    from_array,
    from_numbers,
    upright,
    white,
)

_GREY_ON_WHITE, _GREY, _RGB, _PALETTE, _CMYK, _YCBCR = 0, 1, 2, 3, 5, 6
_JPEG = 7

logging.getLogger("tifffile").disabled = True  # it quotes tags on stderr


def recognises(content: bytes) -> bool:
    return content[:4] in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def decode(content: bytes) -> Decoded:
    pages = read(content, shown=True)
    return from_array(pages[0]) if len(pages) == 1 else from_numbers(pages, stacked=True)


def read(content: bytes, shown: bool) -> Array:
    """Pages first. Unless they are `shown`, values are as stored, which is what a mask needs."""
    import tifffile

    try:
        with tifffile.TiffFile(io.BytesIO(content)) as file:
            pages = _pages(file, len(content))
            values = np.empty(0)
            for place, page in enumerate(pages):
                pixels = page.asarray(maxworkers=1)
                pixels = np.moveaxis(pixels, 0, -1) if page.axes == "SYX" else pixels
                pixels = _shown(pixels, page) if shown else pixels
                pixels = upright(pixels, page.tags.valueof(ORIENTATION))
                if len(pages) == 1:
                    return pixels[None]
                if not place:
                    check_bytes([len(pages), *pixels.shape], pixels.itemsize)
                    values = np.empty((len(pages), *pixels.shape), pixels.dtype)
                values[place] = pixels
            return values
    except BadInput:
        raise
    except Exception:  # codecs report damage through many types
        raise BadInput("The TIFF file is damaged or cut short.") from None


def _pages(file: Any, size: int) -> list[Any]:
    pages = [page for page in _chain(file) if not page.is_reduced and not page.is_mask]
    one = pages[0]
    check_size(one.imagelength * one.imagewidth)
    check_bytes([len(pages), *one.shape], one.dtype.itemsize)
    alike = all((p.shape, p.dtype) == (one.shape, one.dtype) for p in pages)
    if not alike or len(set(file.series[0].axes) - set("YXS")) > 1 or set(one.axes) - set("YXS"):
        raise BadInput("The TIFF file's pages are not one image or one stack.", "wrong_shape")
    for page in pages:
        check_bytes(page.chunks, page.dtype.itemsize)
        # tifffile fills in missing strips and tiles with zeros.
        parts = list(zip(page.dataoffsets, page.databytecounts, strict=True))
        whole = all(start and length and start + length <= size for start, length in parts)
        if not whole or len(parts) < np.prod(page.chunked):
            raise ValueError
    # It also ends the list of pages, without an error, at one that has been cut off.
    file.filehandle.seek(file.pages.next_page_offset)
    if file.filehandle.read(file.tiff.offsetsize) != bytes(file.tiff.offsetsize):
        raise ValueError
    if file.series[0].size > sum(page.size for page in pages):
        raise ValueError
    return pages


def _chain(file: Any) -> Iterator[Any]:
    """Each page points to the next, and tifffile would follow a loop for ever."""
    seen: set[int] = set()
    for page in file.pages:
        if page.offset in seen:
            raise ValueError
        if len(seen) == MAX_PARTS:
            raise TooLarge(f"The TIFF file has more than {MAX_PARTS:,} pages.")
        seen.add(page.offset)
        yield page


def _shown(pixels: Array, page: Any) -> Array:
    model, bits = page.photometric, page.bitspersample
    if model == _PALETTE:
        colours = page.colormap.T
        # Writers widen 8-bit colours by 257, by 256 or not at all.
        narrow = colours >> 8 if colours.max() > 255 else colours
        return np.asarray(narrow.astype(np.uint8)[pixels.astype(np.uint16)])
    if pixels.dtype.kind in "bu" and bits != 8 * pixels.itemsize:
        pixels = np.divide(pixels, 2**bits - 1, dtype=np.float32)
    if model == _RGB and pixels.shape[2:] == (4,):
        pixels = pixels[..., :3]
    elif model in (_GREY, _GREY_ON_WHITE) and pixels.shape[2:] == (2,):
        pixels = pixels[..., 0]
    if model in (_GREY, _RGB) or (model, page.compression) == (_YCBCR, _JPEG):
        return pixels
    if model == _GREY_ON_WHITE:
        return np.asarray(white(pixels) - pixels)
    if model == _CMYK:
        left = 1 - np.divide(pixels, white(pixels), dtype=np.float32)
        return np.asarray(left[..., :3] * left[..., 3:4])
    raise BadInput("The TIFF file's colour model is not supported.", "unsupported_encoding")
