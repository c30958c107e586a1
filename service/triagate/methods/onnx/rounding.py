"""Rounding weights so that their errors cancel on real inputs (GPTQ, arXiv 2210.17323).

Neighbouring pixels are alike, so a filter that takes their difference is ruined by rounding each
weight to its nearest level. Here each weight makes up for the errors of those before it.
"""

import numpy as np

from triagate.arrays import Array, Floats

# AVX2 adds two products of 255 and a weight in 16 bits, so larger weights would saturate there.
_LARGEST = 64
_DAMPING = 1e-5  # of the mean variance


def round_weights(
    rows: Floats, least_steps: Floats, covariance: Array | None = None
) -> tuple[Array, Floats]:
    """Whole numbers, and each row's step. `covariance` is that of the inputs, at any scale."""
    steps = np.maximum(np.abs(rows).max(axis=1) / _LARGEST, least_steps).astype(np.float32)
    exact = rows / steps[:, None]
    whole = np.rint(exact) if covariance is None else _compensated(exact, covariance)
    return whole.astype(np.int8), steps


def _compensated(exact: Floats, covariance: Array) -> Floats:
    damping = _DAMPING * covariance.diagonal().mean() or 1
    covariance = covariance + damping * np.eye(len(covariance))
    upper = np.linalg.cholesky(covariance[::-1, ::-1])[::-1, ::-1]
    feedback = np.ascontiguousarray((upper / upper.diagonal()).T, np.float32)
    wanted = np.ascontiguousarray(exact.T)
    whole, errors = np.empty_like(wanted), np.empty_like(wanted)
    for n, row in enumerate(wanted):
        whole[n] = np.rint(row + feedback[n, :n] @ errors[:n]).clip(-_LARGEST, _LARGEST)
        errors[n] = row - whole[n]
    return np.ascontiguousarray(whole.T)
