"""From what was observed to figures with intervals, in the same way for every task."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from triagate.arrays import Flags, Floats, Rows
from triagate.evaluate.findings import Check, Group, Point, Standing
from triagate.evaluate.judges import Judge, Mark
from triagate.evaluate.judges.base import Figures
from triagate.evaluate.observed import Observed, measured, subset
from triagate.stats.detection import auroc, risk_areas, thresholds
from triagate.stats.intervals import Figure, mean, share
from triagate.stats.reliability import Binning, bins_of, calibration_error
from triagate.stats.resampling import bootstrap

MAX_SUBGROUPS = 30  # of one column. The smaller ones are pooled, since they may be identifiers
_CURVE_POINTS = 100
_BINNINGS: tuple[Binning, ...] = ("fixed", "quantile")


def checks(seen: Observed, judge: Judge) -> list[Check]:
    policy = judge.spec.policy
    losses = [("error", policy.max_error, np.where(seen.accepted, seen.marks.wrong, np.nan))]
    for name, limit in policy.max_miss_rate.items():
        _, missed = judge.held_and_missed(seen.marks, judge.classes.index(name))
        losses.append((name, limit, missed * seen.accepted))
    found = []
    for name, limit, lost in losses:
        rate, counts = share(lost, seen.patients), (np.nansum(lost), np.isfinite(lost).sum())
        found.append(
            Check(name, limit, int(counts[0]), int(counts[1]), rate, standing(rate, limit))
        )
    return found


def standing(rate: Figure, limit: float) -> Standing:
    if math.isnan(rate.value):
        return "untested"
    return "broken" if rate.low > limit else "confirmed" if rate.high <= limit else "compatible"


def gate(seen: Observed, rows: Flags | slice = slice(None)) -> Figures:
    accepted, wrong, patients = seen.accepted[rows], seen.marks.wrong[rows], seen.patients[rows]
    return {
        "acceptance": share(accepted, patients),
        "accepted_error": share(wrong[accepted], patients[accepted]),
        "error": share(wrong, patients),
    }


def coverage(marks: Mark, patients: Rows, target: float) -> Figures:
    held = share(marks.held, patients)
    return {
        "coverage": held,
        "coverage_error": Figure(held.value - target, held.low - target, held.high - target),
        "size": mean(marks.size, patients),
    }


def calibration(marks: Mark, patients: Rows) -> Figures:
    def errors(weights: Floats) -> dict[str, Floats]:
        pair = marks.forecasts, marks.outcomes
        return {f"ece_{each}": calibration_error(*pair, each, weights) for each in _BINNINGS}

    return bootstrap(errors, patients) | {
        "nll": mean(marks.nll, patients, least=-math.inf),
        "brier": mean(marks.brier, patients),
    }


def reliability(seen: Observed) -> dict[str, list[Point]]:
    known = np.isfinite(seen.marks.forecasts + seen.marks.outcomes)
    if not known.any():
        return {}
    forecasts, outcomes = seen.marks.forecasts[known], seen.marks.outcomes[known]
    patients, diagrams = seen.patients[np.nonzero(known)[0]], {}
    for binning in _BINNINGS:
        bins = bins_of(forecasts, binning)
        diagrams[str(binning)] = [
            Point(float(forecasts[inside].mean()), share(outcomes[inside], patients[inside]))
            for inside in (bins == number for number in np.unique(bins))
        ]
    return diagrams


def error_detection(seen: Observed) -> dict[str, Figures]:
    def of(name: str) -> Figures:
        def statistics(weights: Floats) -> dict[str, Floats]:
            drawn = seen.scores[name], seen.marks.wrong, weights
            aurc, augrc = risk_areas(*drawn)
            return {"auroc": auroc(*drawn), "aurc": aurc, "augrc": augrc}

        return bootstrap(statistics, seen.patients)

    return {name: of(name) for name in measured(seen.scores)}


def risk_curve(seen: Observed) -> list[Point]:
    """The error among the cases of lowest score, against their share."""
    scores, wrong = seen.scores["score"], seen.marks.wrong
    order, accepted = np.argsort(scores), thresholds(scores, wrong)[0].astype(np.intp)
    wanted = np.linspace(0, len(scores), _CURVE_POINTS + 1)[1:]
    return [
        Point(count / len(scores), share(wrong[order[:count]], seen.patients[order[:count]]))
        for count in np.unique(accepted[np.searchsorted(accepted, wanted)]).tolist()
    ]


def by_class(seen: Observed, judge: Judge) -> list[Group]:
    groups, qualities = [], judge.class_quality(seen.marks, seen.patients)
    for column, (name, quality) in enumerate(zip(judge.classes, qualities, strict=True)):
        held, missed = judge.held_and_missed(seen.marks, column)
        present = np.isfinite(held)
        figures = gate(seen, present) | {
            "miss_rate": share(missed * seen.accepted, seen.patients),
            "coverage": share(held, seen.patients),
        }
        groups.append(Group(name, int(present.sum()), figures | quality))
    return groups


def by_subgroup(seen: Observed, judge: Judge, values: Sequence[str]) -> list[Group]:
    kept = {value for value, _ in Counter(values).most_common(MAX_SUBGROUPS)}
    names = np.array([(value or "(blank)") if value in kept else "(others)" for value in values])
    groups = []
    for name in np.unique(names).tolist():
        rows = names == name
        marks, patients = subset(seen.marks, rows), seen.patients[rows]
        figures = gate(seen, rows) | coverage(marks, patients, judge.spec.policy.coverage)
        figures |= judge.quality(marks, patients) | calibration(marks, patients)
        groups.append(Group(name, int(rows.sum()), figures))
    return groups
