"""Working the queue."""

import asyncio
import time
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from triagate.api.bodies import MAX_ANSWER_BYTES, AnswerBody
from triagate.api.common import Reviewer, Running, reply
from triagate.api.views import case_view, noted, reachable
from triagate.cases import Case, moment
from triagate.cases.reading import is_adjudication
from triagate.cases.records import Outcome
from triagate.serving.service import Service
from triagate.spec import Section
from triagate.store.background import POLL_SECONDS
from triagate.tasks import task_for

router = APIRouter()

_LOST: dict[int | str, dict[str, Any]] = {409: {"description": "The lease was lost"}}


class LeaseBody(Section):
    lease: str


class AmendmentBody(AnswerBody):
    note: str | None = Field(default=None, max_length=10_000)


class VerdictBody(LeaseBody, AmendmentBody):
    outcome: Outcome = "answered"


@router.get("/reviews")
async def count_waiting(_: Reviewer, service: Running) -> Response:
    """How many cases have no verdict yet."""
    models = {name: await service.queue.depth(name) for name in service.bundles}
    return reply({"waiting": await service.queue.depth(), "models": models})


@router.post("/reviews/claim", responses={204: {"description": "No case is waiting"}})
async def claim(
    request: Request,
    caller: Reviewer,
    service: Running,
    model: str | None = None,
    wait: Annotated[float, Query(ge=0, le=60, description="Seconds to wait for a case")] = 0,
) -> Response:
    """Lease the case that is due first, of those that this reader has not read."""
    if model and not await service.queue.depth(model):
        service.intake.choose(model)  # a mistyped name must not look like an empty queue
    until = time.monotonic() + wait
    while (case := await service.queue.claim(caller.name, model)) is None:
        await asyncio.sleep(min(POLL_SECONDS, max(until - time.monotonic(), 0)))
        # A case leased to someone who has gone would wait out the whole lease.
        if time.monotonic() >= until or service.draining or await request.is_disconnected():
            return Response(status_code=204)
    return reply(await _claim_view(service, case))


@router.post("/reviews/{case_id}/renew", responses=_LOST)
async def renew(case_id: str, body: LeaseBody, caller: Reviewer, service: Running) -> Response:
    case = await reachable(service, caller, case_id)
    lease = await service.queue.renew(case.id, caller.name, body.lease)
    return reply({"expires_at": moment(lease.expires_at)})


@router.post("/reviews/{case_id}/release", status_code=204, responses=_LOST)
async def release(case_id: str, body: LeaseBody, caller: Reviewer, service: Running) -> None:
    """Put a case back, in its old place."""
    case = await reachable(service, caller, case_id)
    await service.queue.release(case.id, caller.name, body.lease)


@router.post("/reviews/{case_id}/verdict", responses=_LOST, max_body_size=MAX_ANSWER_BYTES)
async def verdict(case_id: str, body: VerdictBody, caller: Reviewer, service: Running) -> Response:
    """Commit a read, which reveals the model's answer. Sending the same one again is harmless."""
    case = await reachable(service, caller, case_id)
    can_peek = caller.may("predict")  # if only by sending the input in again
    case = await service.queue.read(case, caller.name, body.lease, body.model_dump(), can_peek)
    return reply(case_view(case, caller))


@router.post("/reviews/{case_id}/amendment", max_body_size=MAX_ANSWER_BYTES)
async def amend(case_id: str, body: AmendmentBody, caller: Reviewer, service: Running) -> Response:
    """Change one's mind after seeing the model's answer. The blind read is kept beside it."""
    case = await reachable(service, caller, case_id)
    return reply(case_view(await service.queue.amend(case, caller.name, body.model_dump()), caller))


async def _claim_view(service: Service, case: Case) -> dict[str, Any]:
    assert case.lease
    spec, adjudicates = await service.ledger.spec(case.result.model), is_adjudication(case)
    mask = case.result.files.get("mask") if spec.policy.correct_mask else None
    return {
        "case_id": case.id,
        "lease": case.lease.token,
        "expires_at": moment(case.lease.expires_at),
        "model": case.result.model,
        "input": f"/cases/{case.id}/input",
        "urgency": case.priority.urgency,
        "due_at": moment(case.due_at),
        **task_for(spec).question(),
        "second_opinions": service.queue.second_reads and not adjudicates,
        "draft": noted(case, case.drafts.get(case.lease.reviewer)),
        "reads": _differing(case) if adjudicates else [],
        "starting_mask": mask and case.link(mask),
    }


def _differing(case: Case) -> list[dict[str, Any]]:
    """The blind answers alone. Their order, or why there are two, would give away the model's."""
    opinions = [read.opinion for read in case.reads]
    views = [
        {"outcome": "answered" if each.answer else "cannot_tell", **case.linked(each.answer)}
        for each in opinions
    ]
    return sorted(views, key=str)
