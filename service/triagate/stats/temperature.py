"""Temperature scaling (Guo et al. 2017), fitted on the mean of the passes."""

from collections.abc import Callable

import numpy as np

from triagate.arrays import Floats

_TRIED = np.log(np.geomspace(1e-4, 1e4, 17))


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
