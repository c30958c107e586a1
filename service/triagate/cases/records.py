"""What is stored of a case."""

from datetime import UTC, datetime
from typing import Any, Literal

import msgspec
from msgspec import Struct, field

FORMAT = 1
INPUT = "input"  # among the files of a case that a person will see

Decision = Literal["accept", "review"]
State = Literal["accepted", "queued", "claimed", "reviewed"]
Urgency = Literal["routine", "urgent", "emergency"]
Outcome = Literal["answered", "cannot_tell", "poor_image", "second_opinion"]
Answer = dict[str, Any]

# How long a case may wait. The queue is ordered by when that runs out, so a routine case that has
# waited long enough comes before a new urgent one, and nothing starves.
ALLOWED_WAIT: dict[Urgency, float] = {"routine": 24 * 3600, "urgent": 3600, "emergency": 0}


class ModelId(Struct, frozen=True):
    name: str
    version: str


class Uncertainty(Struct, frozen=True):
    """None where the method cannot measure that part."""

    total: float | None
    aleatoric: float | None
    epistemic: float | None


class Result(Struct, frozen=True):
    """What the pipeline says of one input."""

    model: ModelId
    decision: Decision
    reasons: list[str]
    prediction: Answer | None
    uncertainty: Uncertainty
    passes: int
    score: float | None
    distance: float | None
    files: dict[str, str] = {}  # the file name of each mask or map
    ladder: str = "float32"  # the name of the bundle's ladder that decided it

    def answer(self, folder: str) -> dict[str, Any]:
        """The part that callers get. Its links to masks and maps begin with `folder`."""
        links = {role: folder + name for role, name in self.files.items()}
        return {
            "model": self.model,
            "decision": self.decision,
            "reasons": self.reasons,
            "prediction": self.prediction and self.prediction | links,
            "uncertainty": self.uncertainty,
            "passes": self.passes,
        }


class Priority(Struct, frozen=True):
    urgency: Urgency = "routine"
    deadline: float | None = None


ROUTINE = Priority()


class Lease(Struct, frozen=True):
    token: str
    reviewer: str
    expires_at: float


class Opinion(Struct, frozen=True):
    """What a person says of a case. `answer` is empty if the outcome has none."""

    reviewer: str
    at: float
    outcome: Outcome
    answer: Answer
    note: str = ""

    def says(self, other: Opinion) -> bool:
        return (self.outcome, self.answer) == (other.outcome, other.answer)


class Read(Struct, frozen=True):
    opinion: Opinion
    token: str  # of its lease, by which a retry is known
    blind: bool  # the reader had no way to see the model's answer
    amendment: Opinion | None = None  # made after seeing it


class Truth(Struct, frozen=True):
    answer: Answer
    source: str
    at: float


class Happening(Struct, frozen=True):
    type: str
    at: float
    actor: str


class Case(Struct, frozen=True, kw_only=True, omit_defaults=True):
    format: int = field(default_factory=lambda: FORMAT)  # a plain default would be left out
    id: str
    caller: str
    created_at: float
    digest: str
    result: Result
    audit: bool
    audit_rate: float
    site: str | None = None  # its caller's, in the site file
    priority: Priority = ROUTINE
    files: dict[str, str | None] = {}  # each kept file's blob; None if it is stored with the case
    images_removed_at: float | None = None  # by retention
    lease: Lease | None = None
    claimants: list[str] = []
    drafts: dict[str, Opinion] = {}  # verdicts that came too late, by reviewer
    reads: list[Read] = []
    disputed_at: float | None = None  # when an audit's first read contradicted the accepted answer
    settled: bool = False  # by the last of `reads`
    truth: Truth | None = None
    history: list[Happening] = []  # since it was opened

    @property
    def verdict(self) -> Opinion | None:
        return self.reads[-1].opinion if self.settled else None

    @property
    def goes_to_reader(self) -> bool:
        return self.audit or self.result.decision == "review"

    @property
    def needs_reader(self) -> bool:
        return self.goes_to_reader and not self.settled

    @property
    def due_at(self) -> float:
        # A deadline in the past must not put a case ahead of all that came before it.
        urgency, deadline = self.priority.urgency, self.priority.deadline
        latest = self.created_at + ALLOWED_WAIT[urgency]
        return latest if deadline is None else min(max(deadline, self.created_at), latest)

    def state(self, now: float) -> State:
        if not self.needs_reader:
            return "reviewed" if self.settled else "accepted"
        return "claimed" if self.lease and now < self.lease.expires_at else "queued"

    def read_by(self, reviewer: str) -> Read | None:
        return next((read for read in self.reads if read.opinion.reviewer == reviewer), None)

    def answer(self) -> dict[str, Any]:
        """The reply to its caller."""
        return {"case_id": self.id, **self.result.answer(self.link(""))}

    def link(self, name: str) -> str:
        return f"/cases/{self.id}/files/{name}"

    def linked(self, answer: Answer) -> Answer:
        return answer | {"mask": self.link(answer["mask"])} if "mask" in answer else answer

    def opinion_view(self, opinion: Opinion) -> dict[str, Any]:
        """Without the note, which is free text."""
        who = {"reviewer": opinion.reviewer, "at": moment(opinion.at)}
        return {"outcome": opinion.outcome, **self.linked(opinion.answer), **who}

    def verdict_view(self) -> dict[str, Any] | None:
        """The last word: the settling read or, if its reader amended it, the amendment."""
        if not self.settled:
            return None
        read = self.reads[-1]
        return self.opinion_view(read.amendment or read.opinion) | {"amended": bool(read.amendment)}


class Failure(Struct, frozen=True):
    code: str
    detail: str
    at: float


class Submission(Struct, frozen=True):
    id: str  # of the case that it will become
    caller: str
    model: str
    at: float
    digest: str = ""
    blob: str | None = None  # the input as it came; None while a series is still arriving
    failure: Failure | None = None
    priority: Priority = ROUTINE

    def answer(self) -> dict[str, Any]:
        answer = {"case_id": self.id, "model": {"name": self.model}, "state": "pending"}
        if failure := self.failure:
            answer |= {"state": "failed", "error": {"code": failure.code, "detail": failure.detail}}
        return answer


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder(Case).decode
