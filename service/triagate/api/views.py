"""A case as each kind of caller may see it."""

import time
from typing import Any

from triagate.auth import Caller
from triagate.cases import Case, Submission, moment
from triagate.review.ledger import no_such_case

__all__ = ["case_view", "check_access", "moment", "owns", "submission_view"]


def owns(caller: Caller, sender: str) -> bool:
    return caller.may("admin") or (caller.may("predict") and caller.name == sender)


def check_access(case: Case, caller: Caller) -> bool:
    """Whether the caller owns the case. A reviewer may also reach those that went to the queue."""
    owner = owns(caller, case.caller)
    if not owner and not (caller.may("review") and (case.needs_reader or case.verdict)):
        raise no_such_case()
    return owner


def case_view(case: Case, caller: Caller) -> dict[str, Any]:
    view = {
        "case_id": case.id,
        "model": case.result.model,
        "state": case.state(time.time()),
        "created_at": moment(case.created_at),
        "verdict": case.verdict_view(),
    }
    # Before the verdict, the model's answer would steer a reader and give away an audit.
    if check_access(case, caller) or case.verdict:
        view |= case.answer() | {"audit": case.audit and case.result.decision == "accept"}
    return view


def submission_view(submission: Submission) -> dict[str, Any]:
    return submission.answer() | {"created_at": moment(submission.at)}
