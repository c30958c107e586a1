"""The accept threshold, certified by fixed-sequence Learn-then-Test (arXiv 2110.01052).

A case is accepted when its score is at or under the threshold. Cases that another gate stops
carry an infinite or NaN score, so that every gate is part of what is certified.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from triagate.arrays import Array, Flags, Floats

GRID_POINTS = 200
REHEARSALS = 300


@dataclass(frozen=True)
class Risk:
    """A rate to hold under `limit`. `loss` marks the cases that count against it if accepted.

    It is a share of the accepted cases or, where `among` is given, of all the cases so marked.
    """

    name: str
    limit: float
    loss: Flags
    among: Flags | None = None


@dataclass(frozen=True)
class Plan:
    """The thresholds to test, strict to loose, and where the test may well end."""

    thresholds: Floats
    ends: Floats  # each as likely as the others


def p_value(losses: Array | int, cases: Array | int, limit: float) -> Floats:
    """The chance of so few losses, were the true rate at the limit."""
    from scipy.special import bdtr

    return np.asarray(bdtr(losses, cases, limit))


def certify(
    scores: Floats, risks: Sequence[Risk], thresholds: Floats, confidence: float
) -> float | None:
    """The loosest threshold before the first that fails, or None if the first one does.

    If the cases are independent, drawn like future ones, and played no part in choosing
    `thresholds`, every risk is within its limit with probability >= `confidence`.
    """
    accepted = _at_or_under(scores, thresholds)
    passes = np.ones(len(thresholds), dtype=bool)
    for risk in risks:
        cases = accepted if risk.among is None else int(risk.among.sum())
        losses = _at_or_under(scores[risk.loss], thresholds)
        passes &= p_value(losses, cases, risk.limit) <= 1 - confidence
    passed = int(np.cumprod(passes).sum())
    return float(thresholds[passed - 1]) if passed else None


def plan(scores: Floats, risks: Sequence[Risk], cases: int, confidence: float) -> Plan:
    """Choose, on tuning data, where the test of `cases` other cases will start.

    Too strict a start accepts too few cases to pass, and too loose a one holds too many errors.
    The test is rehearsed on simulated samples, and starts where it accepts most on average.
    """
    finite = scores[np.isfinite(scores)]
    if not len(finite):
        return Plan(np.empty(0), np.array([-np.inf]))
    grid = np.unique(np.quantile(finite, np.linspace(0, 1, GRID_POINTS + 1)[1:], method="higher"))
    share = _at_or_under(scores, grid) / len(scores)
    mass = np.diff(share, prepend=0.0)
    random = np.random.default_rng(0)
    drawn = random.multinomial(cases, [*mass, max(0.0, 1 - share[-1])], REHEARSALS)[:, :-1]
    passes = np.ones(drawn.shape, dtype=bool)
    for risk in risks:
        losses = np.diff(_at_or_under(scores[risk.loss], grid), prepend=0)
        rates = _plausible_rates(losses, mass * len(scores), random)
        lost = random.binomial(drawn, rates).cumsum(axis=1)
        among = drawn.cumsum(axis=1) if risk.among is None else round(risk.among.mean() * cases)
        passes &= p_value(np.minimum(lost, among), among, risk.limit) <= 1 - confidence

    # From each start, the test runs to just before the next failure.
    steps = np.arange(len(grid))
    failure = np.minimum.accumulate(np.where(passes, len(grid), steps)[:, ::-1], axis=1)[:, ::-1]
    gain = np.where(passes, share[failure - 1], 0.0).mean(axis=0)
    # Of several that do as well, the first has just enough cases, and one error there would end it.
    best = np.flatnonzero(gain == gain.max())
    start = int(best[len(best) // 2])
    reached = failure[passes[:, start], start] - 1
    ends = np.quantile(reached, np.linspace(0.1, 0.9, 9)) if len(reached) else np.array([start])
    return Plan(grid[start:], grid[ends.astype(int)])


def best_target(cases: int, confidence: float) -> float:
    """The lowest limit that `cases` could certify: all accepted, and none wrong."""
    return float(1 - (1 - confidence) ** (1 / cases)) if cases else 1.0


def cases_needed(limit: float, confidence: float, rate: float = 0.0) -> int | None:
    """How many cases certify `limit` if they show this loss `rate`. None if no number would."""
    if rate >= limit:
        return None
    tried = np.r_[1:5000, np.geomspace(5000, 1e8, 2000)].astype(np.int64)
    for counts in np.split(tried, range(250, len(tried), 250)):  # most answers are in the first
        enough = p_value(np.ceil(counts * rate).astype(np.int64), counts, limit) <= 1 - confidence
        if enough.any():
            return int(counts[enough.argmax()])
    return None


def _at_or_under(scores: Floats, thresholds: Floats) -> Array:
    return np.searchsorted(np.sort(scores), thresholds, side="right")


def _plausible_rates(losses: Array, sizes: Floats, random: np.random.Generator) -> Floats:
    """Loss rates per step that rise with the score and could have given `losses`."""
    from scipy.optimize import isotonic_regression

    # One extra loss, spread evenly, keeps a stretch without losses from looking safe for certain.
    unseen = random.exponential(size=(REHEARSALS, 1)) / sizes.sum()
    rates = random.gamma(losses, size=(REHEARSALS, len(losses))) / sizes + unseen
    return np.array([isotonic_regression(row, weights=sizes).x for row in rates]).clip(0, 1)
