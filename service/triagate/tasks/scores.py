"""Class scores, as a model gives them: logits or probabilities, with classes on axis 2."""

from typing import Any

import numpy as np

from triagate.arrays import Floats
from triagate.errors import SetupError
from triagate.stats.entropy import decompose, entropy

_SMALLEST = np.finfo(np.float32).smallest_subnormal


def as_logits(outputs: Floats, kind: str, dtype: Any = np.float64) -> Floats:
    """One logit a class. A single value is the second class's of two. NaN where invalid."""
    values: Floats = np.where(np.isfinite(outputs), outputs, dtype(np.nan))
    single = values.shape[2] == 1
    if kind == "probabilities":
        values = np.concatenate([1 - values, values], axis=2) if single else values
        return np.asarray(np.log(np.maximum(values, _SMALLEST)))
    return np.concatenate([np.zeros_like(values), values], axis=2) if single else values


def check_kind(outputs: Floats, kind: str, exclusive: bool) -> None:
    """Taking one kind for the other would give wrong uncertainties, and no other sign."""
    bounded = bool(outputs.min() >= 0 and outputs.max() <= 1)
    if exclusive and outputs.shape[2] > 1:
        bounded = bounded and np.allclose(outputs.sum(axis=2), 1, atol=1e-2)
    if bounded and kind != "probabilities":
        raise SetupError('The model gives probabilities: set model.output = "probabilities".')
    if not bounded and kind == "probabilities":
        raise SetupError(
            "The model's outputs are not probabilities. If they come before a softmax or "
            'sigmoid, set model.output = "logits".'
        )


def split_entropy(
    mean: Floats, mean_entropy: Floats, separable: bool
) -> tuple[Floats, Floats, Floats]:
    """Total, aleatoric and epistemic, from mean probabilities with classes on axis 1."""
    total = entropy(mean, axis=1)
    if separable:
        return total, *decompose(total, mean_entropy)
    return total, np.full_like(total, np.nan), np.full_like(total, np.nan)
