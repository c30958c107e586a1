"""The schema of bundle.json."""

from triagate.runtime.loading import NetworkPlan
from triagate.spec import Section, Spec
from triagate.tasks import Calibration

FORMAT = 1


class Stage(Section):
    """After `passes`, a case leaves if its passes agree and its score is at or under `stop`."""

    passes: int
    stop: float | None = None  # None on the last stage, where every case leaves


class Guard(Section):
    cutoff: float
    cost: float  # the share of familiar cases expected beyond it


class Bound(Section):
    """A certified limit, and what the certification split showed: `losses` in `cases`."""

    name: str
    limit: float
    losses: int
    cases: int


class Certificate(Section):
    threshold: float | None  # None: nothing is accepted
    confidence: float
    bounds: list[Bound]
    tuning_cases: int
    certification_cases: int
    accepted: int
    errors: int  # on the whole certification split, accepted or not
    mean_passes: float
    labels_needed: int | None  # with no threshold: how many would do, if any number would


class Manifest(Section):
    format: int = FORMAT
    spec: Spec
    network: NetworkPlan
    ladder: list[Stage]
    calibration: Calibration
    guard: Guard
    certificate: Certificate
    files: dict[str, str] = {}  # every other file's SHA-256
