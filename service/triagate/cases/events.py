"""The events of a case. They hold no free text and no pixels; docs/review.md has their schema."""

from typing import Any

from msgspec.structs import asdict, replace

from triagate.cases.records import FORMAT, Case, Happening, Submission
from triagate.cases.sampling import stratum

Event = dict[str, Any]
Step = tuple[Case, list[Event]]


def opened(case: Case) -> Event:
    return {
        "format": FORMAT,
        "type": "case.opened",
        "at": case.created_at,
        "actor": case.caller,
        "case_id": case.id,
        "audit": case.audit,
        "audit_rate": case.audit_rate,
        "urgency": case.priority.urgency,
        "due_at": case.due_at,
        "stratum": stratum(case) if case.goes_to_reader else None,
        **asdict(case.result),
    }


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


def step(case: Case, at: float, actor: str, happened: dict[str, dict[str, Any]]) -> Step:
    """An event for each type in `happened`, with its facts, and the same in the case's history."""
    history = [*case.history, *(Happening(kind, at, actor) for kind in happened)]
    events = [_event(kind, case, at, actor, **facts) for kind, facts in happened.items()]
    return replace(case, history=history), events


def _event(kind: str, case: Case, at: float, actor: str, **facts: Any) -> Event:
    about = {"case_id": case.id, "model": case.result.model}
    return {"format": FORMAT, "type": kind, "at": at, "actor": actor, **about, **facts}
