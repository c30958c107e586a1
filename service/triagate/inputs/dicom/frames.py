"""Stored values, a frame at a time. One codec per transfer syntax, since codecs can disagree."""

import os
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from itertools import islice
from typing import TYPE_CHECKING

import imagecodecs
import numpy as np

from triagate.arrays import Array
from triagate.errors import BadInput
from triagate.inputs.dicom import codestream
from triagate.inputs.dicom.file import frame_count

if TYPE_CHECKING:
    from pydicom import Dataset

_YCBCR = ("YBR_FULL", "YBR_FULL_422")
# JPEG 2000 takes many times longer than anything else that is done to a radiograph.
_THREADS = min(4, os.cpu_count() or 1)
_WORTH_THREADS = 2**19  # bytes in a frame
# Threads then gain no time, and cost a tenth more work.
CORES_BUSY = ContextVar("cores_busy", default=False)


def stored_frames(dataset: Dataset) -> Iterator[Array]:
    """Each H x W, or H x W x 3 as RGB."""
    from pydicom import encaps, uid
    from pydicom.pixels.utils import iter_pixels

    syntax, count = dataset.file_meta.TransferSyntaxUID, frame_count(dataset)
    frames: Iterator[Array]
    if syntax in uid.UncompressedTransferSyntaxes and _is_plain_grey(dataset, count):
        frames = _plain_grey(dataset, count)
    elif syntax in uid.UncompressedTransferSyntaxes:
        frames = iter_pixels(dataset)
    elif codec := _CODECS.get(syntax.removeprefix("1.2.840.10008.1.2.")):
        encoded = encaps.generate_frames(dataset.PixelData, number_of_frames=count)
        frames = (codec(frame, dataset) for frame in encoded)
    else:
        name = syntax.name if syntax.keyword else "a private transfer syntax"
        raise BadInput(
            f"The DICOM file is encoded as {name}. Send it uncompressed, or as JPEG, JPEG-LS, "
            "JPEG 2000 or RLE.",
            "unsupported_encoding",
        )
    for _, frame in zip(range(count), islice(frames, count), strict=True):
        yield frame.astype(frame.dtype.newbyteorder("="), copy=False)
    if next(frames, None) is not None:
        raise BadInput("The DICOM file has more frames than its tags say.")


def _is_plain_grey(dataset: Dataset, count: int) -> bool:
    """Nearly every CT, MR and radiograph, on which pydicom spends as long as all other steps."""
    return bool(
        dataset.file_meta.TransferSyntaxUID.is_little_endian
        and (dataset.BitsAllocated, dataset.SamplesPerPixel) == (16, 1)
        and 0 < dataset.BitsStored <= 16
        and dataset.PixelRepresentation in (0, 1)
        and 0 < len(dataset.get("PixelData") or b"") == 2 * count * dataset.Rows * dataset.Columns
    )


def _plain_grey(dataset: Dataset, count: int) -> Iterator[Array]:
    signed, bits = dataset.PixelRepresentation, dataset.BitsStored
    lowest = -(2 ** (bits - 1)) if signed else 0
    values = np.frombuffer(dataset.PixelData, "<i2" if signed else "<u2")
    for frame in values.reshape(count, dataset.Rows, dataset.Columns):
        clean = bits == 16 or lowest <= int(frame.min()) <= int(frame.max()) < lowest + 2**bits
        yield frame if clean else _typed(frame, dataset, exact=True)


def _jpeg(frame: bytes, dataset: Dataset) -> Array:
    header = _fitting(codestream.jpeg(frame), dataset)
    if header.shape[2] == 1:
        return _typed(imagecodecs.jpeg_decode(frame), dataset, header.lossless)
    if header.lossless:
        samples = imagecodecs.jpeg_decode(frame, colorspace="RGB", outcolorspace="RGB")
        return _rgb(_typed(samples, dataset, True), dataset)
    # Where they differ, the encoder knew better than whatever wrote the tags.
    ycbcr = dataset.PhotometricInterpretation in _YCBCR if header.ycbcr is None else header.ycbcr
    coded = "YCbCr" if ycbcr else "RGB"
    return np.asarray(imagecodecs.jpeg_decode(frame, colorspace=coded, outcolorspace="RGB"))


def _jpeg_ls(frame: bytes, dataset: Dataset) -> Array:
    header = _fitting(codestream.jpeg(frame), dataset)
    samples = imagecodecs.jpegls_decode(frame)
    return _rgb(_typed(samples, dataset, True, header.precision), dataset)


def _jpeg_2000(frame: bytes, dataset: Dataset) -> Array:
    header = _fitting(codestream.jpeg_2000(frame), dataset)
    threads = _THREADS if len(frame) > _WORTH_THREADS and not CORES_BUSY.get() else 1
    # The codec would convert some YCbCr frames itself, and they would then be converted twice.
    ycbcr = dataset.PhotometricInterpretation in _YCBCR
    samples = imagecodecs.jpeg2k_decode(
        frame, planar=False, keepcolorspace=ycbcr, numthreads=threads
    )
    rows, columns, *_ = samples.shape  # fewer than the header's, if all is subsampled
    _fitting(header._replace(shape=(rows, columns, header.shape[2])), dataset)
    # Some encoders write signed values' bits as unsigned ones, or the reverse.
    mistyped = header.signed != bool(dataset.PixelRepresentation)
    exact = mistyped or dataset.file_meta.TransferSyntaxUID.endswith((".90", ".201", ".202"))
    return _rgb(_typed(samples, dataset, exact, header.precision), dataset)


def _rle(frame: bytes, dataset: Dataset) -> Array:
    shape = (dataset.SamplesPerPixel, dataset.Rows, dataset.Columns)
    dtype = np.dtype(f"<u{dataset.BitsAllocated // 8}")
    raw = imagecodecs.dicomrle_decode(frame, dtype, out=int(np.prod(shape)) * dtype.itemsize)
    planes = np.frombuffer(raw, dtype).reshape(shape)
    samples = planes[0] if len(planes) == 1 else np.moveaxis(planes, 0, -1)
    return _rgb(_typed(samples, dataset, True), dataset)


def _fitting(header: codestream.Header, dataset: Dataset) -> codestream.Header:
    tagged = (dataset.Rows, dataset.Columns, dataset.SamplesPerPixel)
    if header.shape != tagged or header.precision > dataset.BitsAllocated:
        raise BadInput("The DICOM file's compressed image is not of the size that its tags say.")
    return header


def _typed(samples: Array, dataset: Dataset, exact: bool, precision: int = 64) -> Array:
    """With the sign and the bits that the tags state."""
    signed, bits = bool(dataset.PixelRepresentation), min(dataset.BitsStored, precision)
    dtype = np.dtype(f"{'i' if signed else 'u'}{dataset.BitsAllocated // 8}")
    values = samples.astype(dtype, copy=not samples.flags.writeable)
    if not (spare := 8 * dtype.itemsize - bits):
        return values
    if not exact and not signed:
        # Lossy coding overshoots, and the top must not wrap round to black.
        top = 2**bits - 1
        return values if values.max() <= top else np.asarray(np.minimum(values, top, out=values))
    if exact or samples.dtype.kind == "u":
        values <<= spare
        values >>= spare
    return values


def _rgb(samples: Array, dataset: Dataset) -> Array:
    from pydicom.pixels.processing import convert_color_space

    ycbcr = dataset.PhotometricInterpretation in _YCBCR
    return convert_color_space(samples, "YBR_FULL", "RGB") if ycbcr else samples


_CODECS: dict[str, Callable[[bytes, Dataset], Array]] = {
    **dict.fromkeys(["4.50", "4.51", "4.57", "4.70"], _jpeg),
    **dict.fromkeys(["4.80", "4.81"], _jpeg_ls),
    **dict.fromkeys(["4.90", "4.91", "4.201", "4.202", "4.203"], _jpeg_2000),
    "5": _rle,
}
