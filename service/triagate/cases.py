"""A case and its state machine. Pure: the time and every random value are arguments.

accepted                          answered by the model, and not audited
queued -> claimed -> reviewed     deferred, or accepted and drawn for audit

An asynchronous case is first a submission, which is pending until it becomes a case or has failed.
"""

import hmac
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from triagate.errors import Conflict

FORMAT = 1
QUEUE = "queue"
INPUT = "input.npy"  # among the files of a case that a person will see

Decision = Literal["accept", "review"]
State = Literal["accepted", "queued", "claimed", "reviewed"]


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
    prediction: dict[str, Any] | None
    uncertainty: Uncertainty
    passes: int
    score: float | None
    distance: float | None
    files: dict[str, str] = {}  # the file name of each mask or map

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


class Lease(Struct, frozen=True):
    token: str
    reviewer: str
    expires_at: float


class Verdict(Struct, frozen=True):
    answer: dict[str, Any]
    reviewer: str
    at: float


class Case(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    id: str
    caller: str
    created_at: float
    digest: str
    result: Result
    audit: bool
    audit_rate: float
    files: dict[str, str | None] = {}  # each kept file's blob; None if it is stored with the case
    lease: Lease | None = None
    verdict: Verdict | None = None

    def answer(self) -> dict[str, Any]:
        """The reply to its caller."""
        return {"case_id": self.id, **self.result.answer(f"/cases/{self.id}/files/")}

    def verdict_view(self) -> dict[str, Any] | None:
        if (verdict := self.verdict) is None:
            return None
        view = {**verdict.answer, "reviewer": verdict.reviewer, "at": moment(verdict.at)}
        if "mask" in view:
            view["mask"] = f"/cases/{self.id}/files/{view['mask']}"
        return view

    @property
    def needs_reader(self) -> bool:
        return self.verdict is None and (self.audit or self.result.decision == "review")

    def state(self, now: float) -> State:
        if not self.needs_reader:
            return "reviewed" if self.verdict else "accepted"
        return "claimed" if self.lease and now < self.lease.expires_at else "queued"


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

    def answer(self) -> dict[str, Any]:
        answer = {"case_id": self.id, "model": {"name": self.model}, "state": "pending"}
        if failure := self.failure:
            answer |= {"state": "failed", "error": {"code": failure.code, "detail": failure.detail}}
        return answer


class Entry(NamedTuple):
    """A place in a sorted index. A lease skips it until the time `held_until`."""

    name: str  # of the index
    member: str
    score: float
    held_until: float = 0.0


Event = dict[str, Any]
Step = tuple[Case, Event]


def entries(case: Case) -> list[Entry]:
    if not case.needs_reader:
        return []
    return [Entry(QUEUE, case.id, case.created_at, case.lease.expires_at if case.lease else 0.0)]


def opened(case: Case) -> Event:
    result = case.result
    return _event(
        "case.opened",
        case,
        case.created_at,
        case.caller,
        audit=case.audit,
        audit_rate=case.audit_rate,
        **{name: getattr(result, name) for name in result.__struct_fields__ if name != "model"},
    )


def failed(submission: Submission) -> Event:
    assert submission.failure
    return {
        "format": FORMAT,
        "type": "case.failed",
        "at": submission.failure.at,
        "actor": submission.caller,
        "case_id": submission.id,
        "model": {"name": submission.model},
        "code": submission.failure.code,
    }


def claim(case: Case, lease: Lease, now: float) -> Step:
    if case.state(now) != "queued":
        raise Conflict("This case is not waiting for a reader.", "not_queued")
    event = _event("case.claimed", case, now, lease.reviewer, expires_at=lease.expires_at)
    return replace(case, lease=lease), event


def settle(case: Case, token: str, verdict: Verdict) -> Step | None:
    """Record a verdict. None when this repeats the stored one, as a retry does."""
    lease = case.lease
    holder = (
        lease is not None
        and lease.reviewer == verdict.reviewer
        and hmac.compare_digest(lease.token.encode(), token.encode())
    )
    if case.verdict:
        if holder and case.verdict.answer == verdict.answer:
            return None
        raise Conflict("This case already has a verdict.", "already_reviewed")
    if not holder or case.state(verdict.at) != "claimed":
        raise Conflict("This lease has expired or is not yours. Claim again.", "lease_lost")
    event = _event("case.reviewed", case, verdict.at, verdict.reviewer, verdict=verdict.answer)
    return replace(case, verdict=verdict), event


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def _event(kind: str, case: Case, at: float, actor: str, **facts: Any) -> Event:
    about = {"case_id": case.id, "model": case.result.model}
    return {"format": FORMAT, "type": kind, "at": at, "actor": actor, **about, **facts}


encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder(Case).decode
