"""The names of the figures, and how they are written."""

import math

from triagate.evaluate.findings import Census, Findings, Group, Stress
from triagate.stats.intervals import Figure

_SHARES = {
    "acceptance": "Accepted",
    "accepted_error": "Error among accepted",
    "error": "Error without the gate",
    "miss_rate": "Accepted and missed",
    "coverage": "Coverage",
    "coverage_error": "Coverage less its target",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "exact_match": "Every finding right",
    "within_tolerance": "Within tolerance",
    "above_floor": "Dice at or over its floor",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "precision": "Precision",
    "fpr_at_95": "FPR at 95%",
    "workload": "Read by a person",
}
NAMES = _SHARES | {
    "macro_f1": "Macro F1",
    "auroc": "AUROC",
    "aurc": "AURC",
    "augrc": "AUGRC",
    "mae": "Mean absolute error",
    "rmse": "Root mean square error",
    "r2": "R squared",
    "bias": "Bias",
    "dice": "Dice",
    "size": "Set or interval size",
    "ece_fixed": "ECE, fixed bins",
    "ece_quantile": "ECE, quantile bins",
    "nll": "NLL",
    "brier": "Brier score",
    "milliseconds": "Milliseconds a case",
    "passes": "Passes a case",
    "score": "The gate's score",
    "total": "Total uncertainty",
    "aleatoric": "Aleatoric uncertainty",
    "epistemic": "Epistemic uncertainty",
    "distance": "Feature distance",
}
_DAMAGE = {
    "none": "Undamaged",
    "noise": "Noise, {:.0%}",
    "blur": "Blur, {:g} px",
    "contrast": "Contrast, {:.0%} left",
    "compression": "JPEG, quality {:g}",
}

LONG_TABLE = 40  # rows. A longer one shows its worst, and folds the others away
TABLE_TOP = 15

Cell = tuple[str, str]  # a value and its interval
NO_CELL = ("n/a", "")


def cell(key: str, figure: Figure) -> Cell:
    def written(value: float) -> str:
        if key in _SHARES:
            return f"{value:.2%}" if 0 < abs(value) < 0.01 else f"{value:.1%}"
        size = abs(value)
        return f"{value:,.{4 if 0 < size < 0.1 else 3 if size < 2 else 2 if size < 100 else 0}f}"

    if math.isnan(figure.value):
        return NO_CELL
    reach = "" if math.isnan(figure.low) else f"{written(figure.low)} to {written(figure.high)}"
    return written(figure.value), reach


def phrase(key: str, figure: Figure) -> str:
    value, reach = cell(key, figure)
    return f"{value} ({reach})" if reach else value


def worst_first(groups: list[Group]) -> list[Group]:
    """By the lower end of the error among accepted cases. A short list keeps its own order."""

    def badness(group: Group) -> list[float]:
        lows = (group.figures[key].low for key in ("accepted_error", "error"))
        return [-1 if math.isnan(low) else low for low in lows]

    return sorted(groups, key=badness, reverse=True) if len(groups) > LONG_TABLE else groups


def describe_damage(stress: Stress) -> str:
    return _DAMAGE[stress.kind].format(stress.level)


def describe_census(source: str, census: Census) -> str:
    patients = f" of {census.patients:,} patients" if census.patients else ""
    text = f"{census.cases:,} labelled cases{patients} from {source}."
    for count, use in ((census.calibrated_on, "calibrated"), (census.trained_on, "trained")):
        if count:
            text += f" {count:,} more are left out: a bundle was {use} on them or their patients."
    if census.patients is None:
        text += " The data names no patients, so each distinct case is taken to be a different one."
    return text


def titles(found: list[Findings]) -> list[str]:
    """Names that tell the bundles apart."""
    for names in (
        [each.name for each in found],
        [f"{each.name} ({each.method})" for each in found],
    ):
        if len(set(names)) == len(found):
            return names
    return [f"{each.name} ({each.version[:8]})" for each in found]


def criteria(found: list[Findings], whole: bool) -> dict[str, dict[str, list[Cell]]]:
    """By section, the rows of a table with a column for each bundle."""
    table: dict[str, dict[str, list[Cell]]] = {}
    for column, each in enumerate(found):
        sections = {
            "The gate": each.gate,
            "Task quality": each.quality,
            "Calibration": each.calibration,
            "Prediction sets and intervals": each.coverage,
            "Error detection, by the gate's score": each.error_detection.get("score", {}),
        }
        rows = [
            (s, NAMES[key], key, figures[key]) for s, figures in sections.items() for key in figures
        ]
        for met in each.out_of_domain:
            section = f"Out of domain: {met.data}"
            rows.append((section, "Accepted", "acceptance", met.acceptance))
            for score in ("score", "distance"):
                for key, figure in met.scores.get(score, {}).items():
                    rows.append((section, f"{NAMES[key]}, {NAMES[score].lower()}", key, figure))
        for stress in {s.kind: s for s in each.robustness[1:] if whole}.values():
            for key in ("acceptance", "accepted_error"):
                name = f"{describe_damage(stress)}: {NAMES[key].lower()}"
                rows.append(("The heaviest damage", name, key, stress.figures[key]))
        for target in each.planning if whole else ():
            name = f"At {target.max_error * 100:g}% error"
            rows.append(("The least workload", name, "workload", target.least_workload))
        rows += [("Speed", NAMES[key], key, figure) for key, figure in each.speed.items()]
        for section, name, key, figure in rows:
            if key == "accepted_error" or not math.isnan(figure.value):
                cells = table.setdefault(section, {}).setdefault(name, [NO_CELL] * len(found))
                cells[column] = cell(key, figure)
    return table
