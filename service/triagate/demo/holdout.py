"""Which cases the example models never saw in training."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Holdout:
    """Row numbers of three disjoint parts of one data set."""

    train: NDArray[np.intp]
    build: NDArray[np.intp]
    demo: NDArray[np.intp]


def chest_xray(images: NDArray[Any]) -> Holdout:
    """Divide PneumoniaMNIST's training images (N x 28 x 28, uint8)."""
    return _by_content(images, build=1500, demo=500)


def breast_cytology(rows: NDArray[Any]) -> Holdout:
    """Divide the Wisconsin table (569 x 30)."""
    return _by_content(rows.astype("<f4"), build=270, demo=80)


def _by_content(cases: NDArray[Any], build: int, demo: int) -> Holdout:
    # Ranking by content makes the parts independent of row order, and keeping one row per digest
    # stops a repeated image from landing in two parts.
    rows = {hashlib.sha256(case.tobytes()).digest(): row for row, case in enumerate(cases)}
    order = np.array([rows[digest] for digest in sorted(rows)])
    return Holdout(train=order[build + demo :], build=order[:build], demo=order[build:][:demo])
