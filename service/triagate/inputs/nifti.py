"""NIfTI-1 and NIfTI-2, plain or gzipped. Axes keep the file's order, as nibabel gives them."""

import gzip
import io
import logging
import math
import zlib
from contextlib import suppress
from typing import Any

import imagecodecs
import numpy as np

from triagate.arrays import Array
from triagate.errors import BadInput
from triagate.inputs.decoded import Decoded, check_bytes, from_numbers
from triagate.inputs.resample import copied
from triagate.inputs.stream import read_array

_GZIP = b"\x1f\x8b"
_LONGEST_HEADER = 540
_MILLIMETRES = {1: 1000.0, 3: 0.001}  # in a metre and a micron, by their codes
_ROOM_FOR_EXTENSIONS = 2**28

logging.getLogger("nibabel.global").disabled = True  # it quotes headers on stderr


def recognises(content: bytes) -> bool:
    try:
        return _version(_open(content).read(_LONGEST_HEADER)) is not None
    except OSError, EOFError, zlib.error:
        return False


def decode(content: bytes) -> Decoded:
    try:
        return _decode(content)
    except BadInput:
        raise
    except Exception:  # of many types, and their messages quote the header
        raise BadInput("The NIfTI file is damaged or cut short.") from None


def encode(values: Array, affine: Array | None, spacing: tuple[float, ...] | None) -> bytes:
    """A .nii file with a fresh header, which holds the geometry and no text."""
    import nibabel

    nib: Any = nibabel
    dtype = np.float32 if values.dtype.kind == "f" else values.dtype
    if values.dtype != dtype or not values.flags.f_contiguous:
        values = copied(values.T, dtype).T
    kind = nib.Nifti1Image if max(values.shape) < 2**15 else nib.Nifti2Image
    volume = kind(values, affine, dtype=values.dtype)
    if affine is not None:
        volume.set_sform(affine, "scanner")
        directions = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
        # A qform cannot hold the shear of a tilted gantry.
        if np.allclose(directions.T @ directions, np.eye(3), atol=1e-4):
            volume.set_qform(affine, "scanner")
    elif spacing:
        volume.header.set_zooms(spacing + (1,) * (values.ndim - 3))
    volume.header.set_xyzt_units("mm")
    return bytes(volume.to_bytes())


def compress(file: bytes) -> bytes:
    return gzip.compress(file, compresslevel=1, mtime=0)


def turning(affine: Array, wanted: str | Array) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The transposition, then the axes to flip, that orient a volume like letters or an affine."""
    from nibabel import orientations

    nib: Any = orientations
    target = nib.axcodes2ornt(wanted) if isinstance(wanted, str) else nib.io_orientation(wanted)
    change = nib.ornt_transform(nib.io_orientation(affine), target)
    axes = np.argsort(change[:, 0]).tolist()
    return tuple(axes), tuple(place for place, axis in enumerate(axes) if change[axis, 1] < 0)


def letters(affine: Array) -> str:
    """Where each axis points, such as "RAS"."""
    from nibabel import orientations

    nib: Any = orientations
    return "".join(nib.aff2axcodes(affine))


def _open(content: bytes) -> io.BufferedIOBase:
    stream = io.BytesIO(content)
    return gzip.GzipFile(fileobj=stream) if content.startswith(_GZIP) else stream


def _version(start: bytes) -> int | None:
    return 1 if start[344:348] == b"n+1\0" else 2 if start[4:8] == b"n+2\0" else None


def _voxels(content: bytes, offset: int, shape: list[int], dtype: np.dtype[Any]) -> Array:
    if content.startswith(_GZIP) and dtype.kind in "iuf" and not offset % dtype.itemsize:
        check_bytes(shape, dtype.itemsize)
        whole = np.empty(offset + math.prod(shape) * dtype.itemsize, np.uint8)
        # libdeflate takes under half of zlib's time, but only one stream of a known size.
        with suppress(imagecodecs.GzipError):
            if len(imagecodecs.gzip_decode(content, out=whole.data)) == len(whole):
                return whole[offset:].view(dtype).reshape(shape, order="F")
        del whole
    (stream := _open(content)).seek(offset)
    return read_array(stream, shape, dtype, fortran=True)


def _decode(content: bytes) -> Decoded:
    import nibabel

    nib: Any = nibabel
    start = _open(content).read(_LONGEST_HEADER)
    kind = nib.Nifti1Header if _version(start) == 1 else nib.Nifti2Header
    header = kind(start[: kind.sizeof_hdr])
    shape = (*header.get_data_shape(), 1, 1)
    channels = [side for side in shape[3:] if side != 1]
    if len(channels) > 1:
        raise BadInput("The NIfTI file has more axes than space and channels.", "wrong_shape")
    if (offset := max(header.get_data_offset(), kind.single_vox_offset)) > _ROOM_FOR_EXTENSIONS:
        raise ValueError
    slope, intercept = header.get_slope_inter()
    if rescaled := slope is not None and (slope, intercept) != (1, 0):
        check_bytes(shape, 4)
    values = _voxels(content, offset, [*shape[:3], *channels], header.get_data_dtype())
    if rescaled:
        values = values.astype(np.float32, copy=False)
        values *= np.float32(slope)
        values += np.float32(intercept)

    unit = _MILLIMETRES.get(int(header["xyzt_units"]) & 7, 1.0)
    affine = header.get_best_affine() * np.array([[unit], [unit], [unit], [1]])
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        raise BadInput("The NIfTI file's affine does not place it in space.")
    decoded = from_numbers(values, stacked=True)
    return decoded._replace(
        # Unlike a picture's, a scan's 16 bits are not a range from black to white.
        measured=decoded.measured or values.dtype.itemsize == 2,
        spacing=tuple(np.linalg.norm(affine[:3, :3], axis=0).tolist()),
        affine=affine if header["sform_code"] or header["qform_code"] else None,
    )
