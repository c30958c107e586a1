"""The arrays of an .npz file. Large ones are mapped from disk, so any size fits in memory."""

import math
import mmap
import shutil
import tempfile
import zipfile
from pathlib import Path
from typing import IO

import numpy as np

from triagate.arrays import Array
from triagate.errors import SetupError
from triagate.inputs.npy import read_header

MAX_IN_MEMORY = 2**26  # bytes of one array


def load(path: Path, wanted: list[str]) -> tuple[dict[str, Array], list[str]]:
    """Those of `wanted` that the file has, read-only, and the names of all its arrays."""
    try:
        with zipfile.ZipFile(path) as file:
            members = {each.filename.removesuffix(".npy"): each for each in file.infolist()}
            arrays = {}
            for name in members.keys() & wanted:
                with file.open(members[name]) as stream:
                    arrays[name] = _array(stream, members[name].file_size, path)
            return arrays, list(members)
    except SetupError:
        raise
    except Exception:  # zipfile, zlib and the header's parser share no other base
        raise SetupError(f"{path} is not a readable .npz file.") from None


def row_of(array: Array, row: int) -> Array:
    """One case of a loaded array. The pages that were read for it do not stay with the process."""
    if not isinstance(mapped := array.base, mmap.mmap) or not array.flags.c_contiguous:
        return np.asarray(array[row])
    case = np.array(array[row])
    mapped.madvise(mmap.MADV_DONTNEED)
    return case


def _array(stream: IO[bytes], member_size: int, path: Path) -> Array:
    shape, fortran, dtype = read_header(stream)
    if dtype.hasobject:
        raise SetupError(
            f"{path.name} holds Python objects, which are unsafe to load. Save numbers or, for "
            "text, array.astype(str)."
        )
    if (size := math.prod(shape) * dtype.itemsize) != member_size - stream.tell():
        raise ValueError
    data = stream.read(size) if size <= MAX_IN_MEMORY else _mapped(stream, size, path)
    return np.ndarray(shape or (1,), dtype, data, order="F" if fortran else "C")


def _mapped(stream: IO[bytes], size: int, path: Path) -> mmap.mmap:
    if size > shutil.disk_usage(folder := tempfile.gettempdir()).free:
        raise SetupError(
            f"An array of {path.name} takes {size // 2**20:,} MiB when unpacked, and {folder} has "
            "less than that free. Set TMPDIR to a folder with room."
        )
    with tempfile.TemporaryFile() as copy:  # it has no name, and lasts as long as the map
        shutil.copyfileobj(stream, copy)
        copy.flush()
        return mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ)
