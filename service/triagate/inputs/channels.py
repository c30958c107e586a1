"""One case from a file for each of its channels, as nnU-Net keeps them."""

from collections.abc import Sequence

import numpy as np

from triagate.errors import BadInput
from triagate.inputs.decoded import Decoded, check_bytes


def combine(parts: Sequence[Decoded]) -> Decoded:
    first = parts[0]
    for part in parts:
        placed = first.affine is not None and part.affine is not None
        elsewhere = placed and not np.allclose(
            np.array(first.affine), np.array(part.affine), atol=0.01
        )
        if part.values.shape != first.shape or elsewhere:
            raise BadInput("The files of the channels are not on one grid.", "wrong_shape")
    if not first.stacked and len(parts) != 3:
        raise BadInput(f"An image has 1 or 3 channels, and this has {len(parts)}.", "wrong_shape")
    dtypes = {part.values.dtype for part in parts}
    dtype = first.values.dtype if len(dtypes) == 1 else np.dtype(np.float32)
    check_bytes([len(parts), *first.shape], dtype.itemsize)
    values = np.moveaxis(np.stack([part.values for part in parts], dtype=dtype), 0, -1)
    measured = len(dtypes) > 1 or any(part.measured for part in parts)
    return first._replace(values=values, measured=measured, shown=None)
