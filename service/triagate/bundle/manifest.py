"""The schema of bundle.json."""

from triagate.runtime.device import Precision
from triagate.runtime.loading import NetworkPlan
from triagate.spec import Section, Spec
from triagate.tasks import Calibration

FORMAT = 1


class Stage(Section):
    """After `passes`, a case leaves if its passes agree and its score is at or under `stop`.

    At a `settled` stage, `stop` limits how near the answer is to a tie instead, and the case may
    be leaving for review. Where the precision changes, the passes start again from the first.
    """

    passes: int
    stop: float | None = None  # None on the last stage, where every case leaves
    settled: bool = False
    precision: Precision = "float32"


class Guard(Section):
    cutoff: float
    cost: float  # the share of familiar cases expected beyond it


class Bound(Section):
    """A limit, and what the certification split showed: `losses` in `cases`."""

    name: str
    limit: float
    losses: int
    cases: int


class Certificate(Section):
    threshold: float | None  # None: no bound is certified
    confidence: float
    bounds: list[Bound]  # the error among accepted cases, and then any miss rates
    tuning_cases: int
    certification_cases: int
    accepted: int
    errors: int  # on the whole certification split, accepted or not
    mean_passes: float
    labels_needed: int | None  # where certification failed: how many would do, if any number would


class Ladder(Section):
    device: str | None = None  # the only kind of processor that it serves on; None for any
    stages: list[Stage]
    calibration: Calibration
    certificate: Certificate
    guard: Guard  # fitted on the features of its first stage

    @property
    def name(self) -> Precision:
        """No two ladders of a bundle begin in the same precision."""
        return self.stages[0].precision


class Trial(Section):
    """What came of trying reduced precision. Gains are in the model's time per tuning case."""

    precision: Precision
    refused: str | None = None  # why it was not kept
    gain: float | None = None  # over the portable ladder
    gain_over_exact: float | None = None
    finished: float | None = None  # the share of cases that need no float32 stage
    thinned: bool = False  # whether convolutions were factorised as well


class Manifest(Section):
    format: int = FORMAT
    spec: Spec
    network: NetworkPlan
    exact: bool  # it was built to run every pass in float32
    ladders: list[Ladder]  # the portable float32 one, and then faster ones
    trial: Trial | None
    files: dict[str, str] = {}  # every other file's SHA-256

    @property
    def certificate(self) -> Certificate:
        """The portable ladder's. What is served may be another: see `Gate.ladder`."""
        return self.ladders[0].certificate

    def ladder(self, name: str) -> Ladder:
        return {str(ladder.name): ladder for ladder in self.ladders}[name]
