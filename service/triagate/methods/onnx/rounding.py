"""Rounding weights so that their errors cancel on real inputs (GPTQ, arXiv 2210.17323).

Neighbouring pixels are alike, so a filter that takes their difference is ruined by rounding each
weight to its nearest level. Here each weight makes up for the errors of those before it.
"""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from onnx import NodeProto

from triagate.arrays import Array, Floats
from triagate.methods.onnx.graph import attribute

# AVX2 adds two products of 255 and a weight in 16 bits, so larger weights would saturate there.
_LARGEST = 64
_MOST_INPUTS = 1200  # of one output; the work grows with their cube, and the gain shrinks
_PATCHES = 4096
_DAMPING = 1e-5  # of the mean variance


def round_weights(
    layer: NodeProto, weights: Floats, inputs: Sequence[Array], least_steps: Floats
) -> tuple[Array, Floats]:
    """Whole numbers, and the step of each output channel, which is axis 0 of `weights`."""
    rows = weights.reshape(len(weights), -1)
    steps = np.maximum(np.abs(rows).max(axis=1) / _LARGEST, least_steps).astype(np.float32)
    exact = rows / steps[:, None]
    patches = _patches(layer, weights, inputs)
    # With few samples it would fit their accidents.
    enough = patches is not None and len(patches) >= 2 * rows.shape[1]
    whole = _compensated(exact, patches) if patches is not None and enough else np.rint(exact)
    return whole.astype(np.int8).reshape(weights.shape), steps


def _patches(layer: NodeProto, weights: Floats, inputs: Sequence[Array]) -> Floats | None:
    """A sample of what one output reads, a row each."""
    size, kernel = weights[0].size, weights.shape[2:]
    plain = attribute(layer, "group", 1) == 1 and max(attribute(layer, "dilations", [1])) == 1
    if size > _MOST_INPUTS or not plain:
        return None
    random, parts = np.random.default_rng(0), []
    for values in inputs:
        if kernel:
            edges = [(0, 0), (0, 0), *((side // 2, side // 2) for side in kernel)]
            axes = tuple(range(2, values.ndim))
            views = sliding_window_view(np.pad(values, edges, "edge"), kernel, axes)
            views = np.moveaxis(views, 1, len(kernel) + 1)
            places = views.shape[: len(kernel) + 1]
        else:
            views, places = values, values.shape[:-1]
        count = int(np.prod(places))
        chosen = random.choice(count, min(count, _PATCHES // len(inputs)), replace=False)
        parts.append(views[np.unravel_index(chosen, places)].reshape(-1, size))
    return np.concatenate(parts).astype(np.float32)


def _compensated(exact: Floats, patches: Floats) -> Floats:
    """The mean is left out, since the bias is corrected for it."""
    patches -= patches.mean(axis=0)
    covariance = (patches.T @ patches).astype(np.float64)
    covariance += np.eye(len(covariance)) * (_DAMPING * covariance.diagonal().mean() or 1)
    upper = np.linalg.cholesky(covariance[::-1, ::-1])[::-1, ::-1]
    feedback = np.ascontiguousarray((upper / upper.diagonal()).T, np.float32)
    wanted = np.ascontiguousarray(exact.T)
    whole, errors = np.empty_like(wanted), np.empty_like(wanted)
    for n, row in enumerate(wanted):
        whole[n] = np.rint(row + feedback[n, :n] @ errors[:n]).clip(-_LARGEST, _LARGEST)
        errors[n] = row - whole[n]
    return np.ascontiguousarray(whole.T)
