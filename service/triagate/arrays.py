"""Names for the kinds of array that cross module borders."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Flags = NDArray[np.bool_]
Rows = NDArray[np.intp]


def finite_rows(values: Floats) -> Flags:
    """Which cases, on axis 0, have no NaN and no infinity."""
    return np.asarray(np.isfinite(values).reshape(len(values), -1).all(axis=1))
