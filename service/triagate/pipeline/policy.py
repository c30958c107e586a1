"""Accept or review, and why."""

import math

import numpy as np

from triagate.arrays import Flags, Floats
from triagate.cases import Uncertainty

# A kind of uncertainty is named as a reason when it makes up this much of the total.
_NAMED_SHARE = 1 / 3


def guarded(scores: Floats, distances: Floats, blank: Flags, cutoff: float) -> Floats:
    """The scores that are certified and served: infinite for an unfamiliar input.

    Every comparison is written so that NaN fails it.
    """
    return np.where((distances <= cutoff) & ~blank | np.isnan(scores), scores, np.inf)


def reasons(score: float, uncertainty: Uncertainty, threshold: float | None) -> list[str]:
    """Why a case with this guarded score goes to review. It is accepted if there are none."""
    if math.isfinite(score) and threshold is not None and score <= threshold:
        return []
    found = ["not_certified"] if threshold is None else []
    if not math.isfinite(score):
        return [*found, "invalid_output" if math.isnan(score) else "unfamiliar_input"]
    if found:
        return found
    if uncertainty.aleatoric is None or uncertainty.epistemic is None:
        return ["low_confidence"]
    parts = {"ambiguous": uncertainty.aleatoric, "model_unsure": uncertainty.epistemic}
    least = _NAMED_SHARE * sum(parts.values())
    return [name for name, part in parts.items() if part >= least or part == max(parts.values())]
