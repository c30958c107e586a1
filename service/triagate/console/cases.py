"""A case's input, masks and maps for the viewer, and the decoding of files that a user picks."""

import asyncio
import base64

from fastapi import APIRouter, Request, Response

from triagate import inputs
from triagate.api.common import UNLIMITED, Party, Predictor, Reviewer, Running, Uploading, reply
from triagate.api.views import reachable, visible_file
from triagate.cases.digest import input_digest
from triagate.cases.records import INPUT
from triagate.console.raw import file_reply, input_reply
from triagate.errors import BadRequest
from triagate.inputs.kept import keep
from triagate.review.answers import Answers
from triagate.tasks import task_for

router = APIRouter(prefix="/console/cases/{case_id}")


@router.get("/question")
async def get_question(case_id: str, caller: Party, service: Running) -> Response:
    """The task and classes of the model that decided the case, which may no longer be served."""
    case = await reachable(service, caller, case_id)
    return reply(task_for(await service.ledger.spec(case.result.model)).question())


@router.get("/input")
async def get_input(case_id: str, caller: Party, service: Running) -> Response:
    case = await reachable(service, caller, case_id)
    kept = await visible_file(service, caller, case_id, INPUT)
    spec = await service.ledger.spec(case.result.model)
    return await asyncio.to_thread(input_reply, kept, spec.input)


@router.get("/files/{name}")
async def get_file(case_id: str, name: str, caller: Party, service: Running) -> Response:
    if name == INPUT:
        return await get_input(case_id, caller, service)
    return await asyncio.to_thread(file_reply, await visible_file(service, caller, case_id, name))


@router.post("/input", max_body_size=UNLIMITED)
async def show_input(
    case_id: str, request: Request, caller: Predictor, service: Running, upload: Uploading
) -> Response:
    """Show a sender their own file, since an accepted case keeps no input."""
    case = await reachable(service, caller, case_id)
    spec = (await service.ledger.spec(case.result.model)).input
    content, *_ = await upload.read(request.receive, dict(request.scope["headers"]))

    def show() -> Response:
        # A file can crash a native codec, so this process decodes only what a worker already has.
        if input_digest(content) != case.digest:
            raise BadRequest("This is not the file that the case was made from.", "other_input")
        return input_reply(keep(inputs.decode(content, spec)), spec)

    return await asyncio.to_thread(show)


@router.post("/mask", max_body_size=UNLIMITED)
async def show_mask(
    case_id: str, request: Request, caller: Reviewer, service: Running, upload: Uploading
) -> Response:
    """An uploaded mask as a verdict would store it, for the reader to look at first."""
    answers = await Answers.to(service.ledger, await reachable(service, caller, case_id))
    if not answers.task.spatial:
        raise BadRequest("This case takes no mask.", "bad_mask")
    content, *_ = await upload.read(request.receive, dict(request.scope["headers"]))
    answer = await answers.check({"mask": await asyncio.to_thread(base64.b64encode, content)})
    return await asyncio.to_thread(file_reply, answers.files[answer["mask"]])
