"""What an evaluation finds: the schema of its JSON, which holds nothing of any one case."""

from dataclasses import dataclass
from typing import Literal

from triagate.evaluate.judges.base import Figures
from triagate.stats.intervals import Figure

FORMAT = 1

# Whether the interval lies under the limit, holds it or lies over it; or no case could test it.
Standing = Literal["confirmed", "compatible", "broken", "untested"]


@dataclass(frozen=True)
class Census:
    given: int
    calibrated_on: int  # left out, as are the other cases of their patients
    trained_on: int
    cases: int
    patients: int | None  # None where the data names none


@dataclass(frozen=True)
class Check:
    """A limit of the policy, against `losses` in `cases`."""

    name: str
    limit: float
    losses: int
    cases: int
    rate: Figure
    standing: Standing


@dataclass(frozen=True)
class Group:
    name: str
    cases: int
    figures: Figures


@dataclass(frozen=True)
class Point:
    x: float
    y: Figure


@dataclass(frozen=True)
class Strangers:
    """A set of out-of-domain cases."""

    data: str
    cases: int
    unreadable: int  # which the service would refuse
    acceptance: Figure
    scores: dict[str, Figures]


@dataclass(frozen=True)
class Stress:
    kind: str
    level: float
    cases: int
    figures: Figures


@dataclass(frozen=True)
class Target:
    """Workloads are the share of cases that a person reads, audits included."""

    max_error: float
    least_workload: Figure
    likely_workload: float  # with as many labels as the bundle was built on
    fewest_labels: int | None
    ample_labels: int | None


@dataclass(frozen=True)
class Findings:
    name: str
    version: str
    bundle: str
    task: str
    method: str
    certified: bool
    fault: str | None  # why it reviews every case
    ladder: str  # the one that serves on this machine, and so was judged
    passed_over: str | None  # why a faster one does not
    checks: list[Check]  # the error among accepted cases, and then any miss rates
    gate: Figures
    reasons: dict[str, int]
    quality: Figures
    calibration: Figures
    reliability: dict[str, list[Point]]
    coverage: Figures
    error_detection: dict[str, Figures]
    risk_curve: list[Point]
    classes: list[Group]
    subgroups: dict[str, list[Group]]
    out_of_domain: list[Strangers]
    robustness: list[Stress]
    planning: list[Target]
    device: str
    speed: Figures
