"""Shiryaev-Roberts detectors: R <- (R + 1) x e, where e averages 1 or less while all is well.

R less the number of steps is then a supermartingale, so R takes at least A steps, on average, to
reach A. A mean of several such R has the same property (Shin, Ramdas and Rinaldo, 2203.03532).
"""

from dataclasses import dataclass

import numpy as np

from triagate.arrays import Array, Floats, Rows

_EDGES = np.r_[np.arange(1, 20) / 20, 0.99]
_POWERS = np.array([0.9, 0.7, 0.4])  # of the bets on small p-values, from timid to bold
DRIFT_BETS = 2 * len(_POWERS)  # and the same on large ones
_WORSE = np.array([2.0, 4.0, 8.0])  # the odds of an error that are bet on, over those at the limit
AUDIT_BETS = len(_WORSE)


def binned(reference: Floats) -> tuple[Floats, Floats]:
    """Upper edges at order statistics of a sorted sample, and a count for each bin and one beyond.

    The bins' true shares are then Dirichlet with these counts, whatever the distribution.
    """
    edges = np.unique(reference[(_EDGES * len(reference)).astype(np.intp)]).astype(np.float64)
    counts = np.bincount(np.searchsorted(edges, reference), minlength=len(edges) + 1)
    counts[-1] += 1
    return edges, counts.astype(np.float64)


@dataclass(frozen=True)
class Watched:
    counts: Floats
    log_r: Floats  # for each bet, after the last case
    evidence: Floats  # log of the mean R, after each case


def watch(counts: Floats, log_r: Floats, bins: Rows, luck: Floats) -> Watched:
    """Bet on each case's conformal p-value, ties broken by `luck`, which is uniform in 0..1.

    Each case joins the reference before the next is ranked. That makes the p-values of unchanged
    traffic independent and uniform, however small the first reference was.
    """
    rows = np.arange(len(bins))
    under = bins[:, None] < np.arange(len(counts) + 1)
    before = under.cumsum(axis=0, dtype=np.int32) - under
    starts = np.r_[0, counts.cumsum()]
    low, high = (starts[edge] + before[rows, edge] for edge in (bins, bins + 1))
    rank = ((low + luck * (high - low)) / (starts[-1] + rows)).clip(1e-12, 1 - 1e-12)
    powers = _POWERS[:, None]
    log_e = np.vstack([np.log(powers) + (powers - 1) * np.log(p) for p in (rank, 1 - rank)])
    gained = log_e.cumsum(axis=1)
    entries = np.column_stack([log_r, log_e - gained])
    path = gained + np.logaddexp.accumulate(entries, axis=1)[:, 1:]
    top = path.max(axis=0)
    evidence = top + np.log(np.exp(path - top).mean(axis=0))
    return Watched(counts + np.bincount(bins, minlength=len(counts)), path[:, -1], evidence)


def shift(counts: Array, reference: Array) -> float:
    """The largest gap between two histograms' cumulative shares: 0 if alike, 1 if apart."""
    return float(np.abs(np.cumsum(counts / counts.sum() - reference / reference.sum())).max())


def after_audits(r: Floats, right: int, wrong: bool, limit: float) -> Floats:
    """R for each bet, after a run of `right` audits and then, if `wrong`, one error.

    Each e is a likelihood ratio of a higher error rate against `limit`.
    """
    on_right = 1 / (1 - limit + _WORSE * limit)
    kept = on_right**right
    r = r * kept + on_right * (1 - kept) / (1 - on_right)
    return np.asarray(np.minimum((r + 1) * _WORSE * on_right, 1e100) if wrong else r)
