"""How well a score singles out errors or strangers. Higher scores are more suspect.

Nothing here depends on the order of tied rows. Scores may be infinite, and are never NaN.
`weights` is resamples x cases, and says how often each case is drawn. There is then one result for
each resample, and the scores are ranked once for all of them.
"""

import numpy as np

from triagate.arrays import Flags, Floats
from triagate.stats.resampling import totals


@np.errstate(invalid="ignore")
def auroc(scores: Floats, marked: Flags, weights: Floats | None = None) -> Floats:
    """The chance that a marked case outscores another, with ties as halves. NaN without both."""
    others, own = runs(scores, marked, weights)
    beaten = others.cumsum(axis=-1) - others / 2
    return np.asarray((own * beaten).sum(axis=-1) / (own.sum(axis=-1) * others.sum(axis=-1)))


@np.errstate(invalid="ignore")
def fpr_at_95(scores: Floats, strange: Flags, weights: Floats | None = None) -> Floats:
    """The share of strangers that pass the strictest threshold that keeps 95% of the others."""
    others, strangers = runs(scores, strange, weights)
    passed = (others.cumsum(axis=-1) - others) < 0.95 * others.sum(axis=-1, keepdims=True)
    tested = strangers.sum(axis=-1) * others.any(axis=-1)
    return np.asarray((strangers * passed).sum(axis=-1) / tested)


def risk_areas(
    scores: Floats, wrong: Flags, weights: Floats | None = None
) -> tuple[Floats, Floats]:
    """AURC (Geifman et al. 2019) and AUGRC (Traub et al. 2024), averaged over orders of ties."""
    right, errors = runs(scores, wrong, weights)
    sizes = right + errors
    accepted, lost = sizes.cumsum(axis=-1), errors.cumsum(axis=-1)
    # Errors rise evenly through a run, so its sum of errors / accepted has a closed form.
    harmonic = np.r_[0, np.cumsum(1 / np.arange(1, accepted.max() + 1))]
    inverses = np.diff(harmonic[accepted.astype(np.intp)], prepend=0)
    risks = errors + (lost - errors / np.maximum(sizes, 1) * accepted) * inverses
    cases = accepted[..., -1]
    return risks.sum(axis=-1) / cases, (sizes * (lost - errors / 2)).sum(axis=-1) / cases**2


def thresholds(scores: Floats, wrong: Flags) -> tuple[Floats, Floats]:
    """How many cases, and how many errors, are accepted at each distinct score, strict to loose."""
    _, places, counts = np.unique(scores, return_inverse=True, return_counts=True)
    return counts.cumsum().astype(np.float64), np.bincount(places, wrong).cumsum()


def runs(scores: Floats, marked: Flags, weights: Floats | None) -> tuple[Floats, Floats]:
    """The unmarked and the marked cases in each run of scores, strict to loose.

    A run is a score that some marked case has, or all that lies between two such.
    """
    marks = np.unique(scores[marked])
    places = np.searchsorted(marks, scores)
    run = 2 * places + (np.append(marks, np.nan)[places] == scores)
    count = 2 * len(marks) + 1
    both = totals(run + count * marked, 2 * count, weights)
    return both[..., :count], both[..., count:]
