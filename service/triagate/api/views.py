"""A case as each kind of caller may see it."""

import time
from datetime import UTC, datetime
from typing import Any

from triagate.auth import Caller
from triagate.cases import Case
from triagate.review.ledger import no_such_case


def check_access(case: Case, caller: Caller) -> bool:
    """Whether the caller owns the case. A reviewer may also reach those that went to the queue."""
    owns = caller.may("admin") or (caller.may("predict") and caller.name == case.caller)
    if not owns and not (caller.may("review") and (case.needs_reader or case.verdict)):
        raise no_such_case()
    return owns


def case_view(case: Case, caller: Caller) -> dict[str, Any]:
    verdict = case.verdict
    view = {
        "case_id": case.id,
        "model": case.result.model,
        "state": case.state(time.time()),
        "created_at": moment(case.created_at),
        "verdict": verdict
        and {**verdict.answer, "reviewer": verdict.reviewer, "at": moment(verdict.at)},
    }
    # Before the verdict, the model's answer would steer a reader and give away an audit.
    if check_access(case, caller) or verdict:
        view |= case.answer() | {"audit": case.audit and case.result.decision == "accept"}
    return view


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
