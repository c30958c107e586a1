"""Temperature scaling (Guo et al. 2017), fitted on the mean of the passes."""

import numpy as np

from triagate.arrays import Floats, Rows
from triagate.stats.entropy import log_softmax

COLDEST, HOTTEST = 0.1, 100.0


def fit_temperature(logits: Floats, labels: Rows) -> float:
    """The divisor of `logits` (cases x passes x classes) with the least log loss."""
    from scipy.optimize import minimize_scalar

    logits = logits.astype(np.float64)
    if (logits.mean(axis=1).argmax(axis=1) == labels).all():
        # With no error to learn from, the loss falls all the way to a temperature of zero.
        return 1.0
    rows = np.arange(len(labels))

    def loss(log_temperature: float) -> float:
        of_truth = log_softmax(logits / np.exp(log_temperature))[rows, :, labels]
        return -float(np.logaddexp.reduce(of_truth, axis=1).mean())

    best = minimize_scalar(loss, bounds=np.log([COLDEST, HOTTEST]), method="bounded")
    return float(np.exp(best.x))
