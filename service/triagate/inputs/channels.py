"""One case from a file for each of its channels, named as nnU-Net names them."""

import re
from collections.abc import Iterable

import numpy as np

from triagate.errors import BadInput
from triagate.inputs.decoded import Decoded, check_bytes

CHANNEL_FILE = re.compile(r"(.+)_(\d{4})((?:\.[A-Za-z]+)*)")  # the case, the channel, the suffix


def combine(named: Iterable[tuple[str, Decoded]]) -> Decoded:
    """`named` is in the order of the names."""
    parts, cases, size = [], set(), 0
    for place, (name, part) in enumerate(named):
        match = CHANNEL_FILE.fullmatch(name)
        cases.add(match[1] if match and int(match[2]) == place else place)
        if len(cases) > 1:
            raise BadInput(
                "Several files are one case only as a DICOM series, or as channels named "
                "CASE_0000, CASE_0001 and so on.",
                "wrong_shape",
            )
        check_bytes([size := size + part.values.nbytes])
        parts.append(part)
    first = parts[0]
    if len(parts) == 1:
        return first
    if not all(_on_one_grid(first, part) for part in parts):
        raise BadInput("The files of the channels are not on one grid.", "wrong_shape")
    if not first.stacked and len(parts) != 3:
        raise BadInput(f"An image has 1 or 3 channels, and this has {len(parts)}.", "wrong_shape")
    mixed = len({part.values.dtype for part in parts}) > 1
    dtype = np.dtype(np.float32) if mixed else first.values.dtype
    check_bytes([len(parts), *first.shape], dtype.itemsize)
    values = np.moveaxis(np.stack([part.values for part in parts], dtype=dtype), 0, -1)
    measured = mixed or any(part.measured for part in parts)
    return first._replace(values=values, measured=measured, shown=None, untagged=None)


def _on_one_grid(first: Decoded, other: Decoded) -> bool:
    if other.values.shape != first.shape:
        return False
    if first.affine is None or other.affine is None:
        return first.affine is other.affine
    return np.allclose(first.affine, other.affine, atol=0.01)
