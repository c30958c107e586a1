"""Looking at cases, and adding their ground truth."""

import asyncio
from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from triagate.api.bodies import MAX_ANSWER_BYTES, AnswerBody
from triagate.api.common import UNLIMITED, Party, Predictor, Running, Uploading, reply
from triagate.api.views import (
    case_view,
    may_reach,
    own_case,
    owns,
    reachable,
    shown_case,
    submission_view,
    visible_file,
)
from triagate.cases import INPUT
from triagate.cases.records import Decision, State
from triagate.errors import BadRequest, Forbidden, NotFound
from triagate.inputs.kept import show
from triagate.review import search, truths
from triagate.review.openings import Opened

router = APIRouter()

_MEDIA_TYPES = {"png": "image/png", "gz": "application/gzip"}
_SOURCE = Field(max_length=100, description="Such as pathology or follow-up")


class TruthBody(AnswerBody):
    source: Annotated[str, _SOURCE] = ""


@router.get("/cases")
async def find_cases(
    caller: Party,
    service: Running,
    model: str | None = None,
    state: State | None = None,
    decision: Decision | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
    cursor: Annotated[str | None, Query(pattern=search.CURSOR)] = None,
) -> Response:
    """Newest first or, if `state` is queued or claimed, latest due first.

    A page may be short, or empty, while `cursor` says that there is more.
    """
    if decision and not caller.may("predict"):
        raise Forbidden("To filter by decision would tell a reader which cases are audits.")

    def visible(opened: Opened) -> bool:
        return may_reach(caller, opened.actor, not decision and opened.goes_to_reader)

    query = search.Query(model, state, decision, _seconds(since), _seconds(until))
    found, cursor = await search.search(service.ledger, query, visible, cursor, limit)
    if found:
        await service.trail.note(caller.name, "cases.listed", case_ids=[case.id for case in found])
    return reply({"cases": [case_view(case, caller) for case in found], "cursor": cursor})


@router.get("/cases/{case_id}", responses={202: {"description": "It is not decided yet"}})
async def look_up_case(case_id: str, caller: Party, service: Running) -> Response:
    """A case, its state and its verdict. A reviewer sees the model's answer only after reading."""
    # In this order, since a case is stored before its submission is struck.
    item = await service.ledger.submissions.find(case_id)
    try:
        return reply(await shown_case(service, caller, await reachable(service, caller, case_id)))
    except NotFound:
        if item is None or not owns(caller, item.value.caller):
            raise
    if item.value.failure:
        return reply(submission_view(item.value))
    return reply(submission_view(item.value), 202, {"Retry-After": "1"})


@router.get("/cases/{case_id}/input")
async def get_input(case_id: str, caller: Party, service: Running) -> Response:
    """The decoded input of a case that goes to a reader: PNG, NIfTI or a JSON row."""
    kept = await visible_file(service, caller, case_id, INPUT)
    spec = await service.ledger.spec((await service.ledger.get(case_id)).result.model)
    content, media_type = await asyncio.to_thread(show, kept, spec.input)
    return Response(content, media_type=media_type)


@router.get("/cases/{case_id}/files/{name}")
async def get_file(case_id: str, name: str, caller: Party, service: Running) -> Response:
    """A mask or map that a result or a read links to."""
    content = await visible_file(service, caller, case_id, name)
    media_type = _MEDIA_TYPES.get(name.rpartition(".")[2], "application/octet-stream")
    return Response(content, media_type=media_type)


@router.post("/cases/{case_id}/truth", max_body_size=MAX_ANSWER_BYTES)
async def post_truth(
    case_id: str, body: TruthBody, caller: Predictor, service: Running
) -> Response:
    """What pathology or follow-up showed. A later one replaces it."""
    case = await own_case(service, caller, case_id)
    case = await truths.add_truth(service.ledger, case, body.model_dump(), caller.name)
    return reply(case_view(case, caller))


@router.post("/truths", max_body_size=UNLIMITED)
async def post_truths(
    request: Request,
    caller: Predictor,
    service: Running,
    upload: Uploading,
    source: Annotated[str, Query(max_length=100)] = "",
) -> Response:
    """A CSV or Excel table with the columns `case_id` and `truth`."""
    table, *more = await upload.read(request.receive, dict(request.scope["headers"]))
    if more:
        raise BadRequest("Send one table.", "bad_multipart")
    count = await truths.add_table(
        service.ledger, table, source, caller.name, lambda case: own_case(service, caller, case)
    )
    return reply({"recorded": count})


def _seconds(moment: datetime | None) -> float | None:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment else None
