"""A case as each key may see it. Every route shows cases through here.

Until a reader has committed, the model's answer would steer them, and so would another's read or
any sign that the case is an audit.
"""

import time
from typing import Any

from triagate.auth import Caller
from triagate.cases import INPUT, Case, Submission, moment
from triagate.cases.reading import holds, is_adjudication
from triagate.cases.records import Opinion, Read
from triagate.errors import NotFound
from triagate.review.ledger import no_such_case
from triagate.serving.service import Service


def owns(caller: Caller, sender: str) -> bool:
    return caller.may("admin") or (caller.may("predict") and caller.name == sender)


def may_reach(caller: Caller, sender: str, goes_to_reader: bool) -> bool:
    return owns(caller, sender) or (caller.may("review") and goes_to_reader)


async def reachable(service: Service, caller: Caller, case_id: str) -> Case:
    case = await service.ledger.get(case_id)
    if not may_reach(caller, case.caller, case.goes_to_reader):
        raise no_such_case()
    return case


async def own_case(service: Service, caller: Caller, case_id: str) -> Case:
    case = await service.ledger.get(case_id)
    if not owns(caller, case.caller):
        raise no_such_case()
    return case


def case_view(case: Case, caller: Caller) -> dict[str, Any]:
    view = {
        "case_id": case.id,
        "model": case.result.model,
        "state": case.state(time.time()),
        "created_at": moment(case.created_at),
        "urgency": case.priority.urgency,
        "due_at": moment(case.due_at),
        "verdict": case.verdict_view(),
    }
    if not _revealed(case, caller):
        return view
    opened = {"type": "case.opened", "at": moment(case.created_at), "actor": case.caller}
    since = [
        {"type": each.type, "at": moment(each.at), "actor": each.actor} for each in case.history
    ]
    truth = case.truth
    return (view | case.answer()) | {
        "audit": case.audit and case.result.decision == "accept",
        "disputed": case.disputed_at is not None and not case.settled,
        "reads": [read_view(case, read) for read in case.reads],
        "truth": truth
        and case.linked(truth.answer) | {"source": truth.source, "at": moment(truth.at)},
        "history": [opened, *since],
    }


async def shown_case(service: Service, caller: Caller, case: Case) -> dict[str, Any]:
    """`case_view`, for a route that leaves no other mark in the audit trail."""
    view = case_view(case, caller)
    await service.trail.saw(
        caller.name, case.id, "case", state=view["state"], blind="reads" not in view
    )
    return view


def noted(case: Case, opinion: Opinion | None) -> dict[str, Any] | None:
    return case.opinion_view(opinion) | {"note": opinion.note} if opinion else None


def read_view(case: Case, read: Read) -> dict[str, Any]:
    extra = {
        "note": read.opinion.note,
        "blind": read.blind,
        "amendment": noted(case, read.amendment),
    }
    return case.opinion_view(read.opinion) | extra


def submission_view(submission: Submission) -> dict[str, Any]:
    return submission.answer() | {"created_at": moment(submission.at)}


async def visible_file(service: Service, caller: Caller, case_id: str, name: str) -> bytes:
    case = await reachable(service, caller, case_id)
    if name == INPUT and name not in case.files and not case.images_removed_at:
        raise NotFound("Inputs are kept only for cases that go to a reader.", "input_not_kept")
    if name != INPUT and not _revealed(case, caller):
        shown = [case.drafts.get(caller.name)]
        if holder := holds(case, caller.name, None, time.time()):
            shown += [read.opinion for read in case.reads if is_adjudication(case)]
        names = [opinion.answer.get("mask") for opinion in shown if opinion]
        if holder and (await service.ledger.spec(case.result.model)).policy.correct_mask:
            names.append(case.result.files.get("mask"))
        if name not in names:
            raise NotFound("This case has no such file.", "unknown_file")
    content = await service.ledger.file(case, name)
    await service.trail.saw(caller.name, case.id, name)
    return content


def _revealed(case: Case, caller: Caller) -> bool:
    return owns(caller, case.caller) or case.settled or case.read_by(caller.name) is not None
