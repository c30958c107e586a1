"""What another error target would cost in reviews and in labels. These are estimates.

A case that no threshold may accept has an infinite score.
"""

from dataclasses import dataclass

import numpy as np

from triagate.arrays import Flags, Floats
from triagate.stats.certify import cases_needed
from triagate.stats.detection import runs, thresholds

_TRIED = 40  # thresholds
NEAR = 0.9  # of the best acceptance


@dataclass(frozen=True)
class Prospect:
    acceptance: float  # that the certification cases at hand would likely give
    fewest: int | None  # certification cases to certify any threshold; None if no number would
    ample: int | None  # to certify one that accepts `NEAR` of the best


def best_acceptance(
    scores: Floats, wrong: Flags, target: float, weights: Floats | None = None
) -> Floats:
    """The most that a threshold chosen in hindsight accepts within `target`, in each resample."""
    barred = ~np.isfinite(scores)
    right, errors = runs(np.where(barred, np.inf, scores), wrong | barred, weights)
    accepted = (right + errors).cumsum(axis=-1)
    within = errors.cumsum(axis=-1) <= target * accepted
    if barred.any():  # they are the last run but one, and the last is empty
        within[..., -2:] = False
    return np.asarray((accepted * within).max(axis=-1) / accepted[..., -1])


def prospect(scores: Floats, wrong: Flags, target: float, confidence: float, have: int) -> Prospect:
    """Supposes that certification cases would show the error rates that these do."""
    finite = np.isfinite(scores)
    accepted, errors = thresholds(scores[finite], wrong[finite])
    tried = np.linspace(0, len(accepted) - 1, min(_TRIED, len(accepted))).astype(np.intp)
    options = []
    for count, lost in zip(accepted[tried].tolist(), errors[tried].tolist(), strict=True):
        # Half an error is added: none in a small sample does not mean none in a larger one.
        if needed := cases_needed(target, confidence, (lost + 0.5) / (count + 1)):
            options.append((count / len(scores), int(np.ceil(needed * len(scores) / count))))
    near = NEAR * float(best_acceptance(scores, wrong, target))
    return Prospect(
        max((share for share, cases in options if cases <= have), default=0.0),
        min((cases for _, cases in options), default=None),
        min((cases for share, cases in options if share >= near), default=None),
    )
