"""Temperature scaling (Guo et al. 2017), fitted on the mean of the passes."""

from collections.abc import Callable

import numpy as np

from triagate.arrays import Array, Floats

_TRIED = np.log(np.geomspace(1e-4, 1e4, 17))
_NEGLIGIBLE = -100.0  # as an exponent. Far under it, `exp` is many times slower


def tempered_likelihood(logits: Floats, labels: Array) -> Callable[[float], Floats]:
    """From cases x passes x classes: the log of the true class's chance, at any temperature."""
    shifted = logits - logits.max(axis=2, keepdims=True)
    true, scratch = shifted[np.arange(len(labels)), :, labels], np.empty_like(shifted)

    def log_likelihood(temperature: float) -> Floats:
        np.maximum(np.divide(shifted, temperature, out=scratch), _NEGLIGIBLE, out=scratch)
        return np.asarray(true / temperature - np.log(np.exp(scratch, out=scratch).sum(axis=2)))

    return log_likelihood


def fit_temperature(log_likelihood: Callable[[float], Floats]) -> float:
    """The temperature with the least log loss. The function gives cases x passes."""
    from scipy.optimize import minimize_scalar

    def loss(log_temperature: float) -> float:
        by_pass = log_likelihood(float(np.exp(log_temperature)))
        return -float(np.logaddexp.reduce(by_pass, axis=1).mean())

    # The loss is flat at both ends, where a search over the whole range could get lost.
    near = int(np.argmin([loss(value) for value in _TRIED]))
    bounds = _TRIED[max(near - 1, 0)], _TRIED[min(near + 1, len(_TRIED) - 1)]
    return float(np.exp(minimize_scalar(loss, bounds=bounds, method="bounded").x))
