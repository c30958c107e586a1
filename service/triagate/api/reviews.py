"""Looking at cases, and working the queue."""

import asyncio

from fastapi import APIRouter, Response
from pydantic import BaseModel, StrictFloat

from triagate.api.common import Party, Reviewer, Running, reply
from triagate.api.views import case_view, check_access, moment
from triagate.cases import INPUT
from triagate.errors import NotFound
from triagate.inputs.kept import show
from triagate.tasks import task_for

router = APIRouter()


_MAX_VERDICT_BYTES = 2**26  # room for a volume's mask
_MEDIA_TYPES = {"png": "image/png", "gz": "application/gzip"}


class VerdictBody(BaseModel):
    """With the one answer that the task takes. `mask` is a PNG or NIfTI file in base64."""

    lease: str
    label: str | None = None
    findings: list[str] | None = None
    value: StrictFloat | None = None
    mask: str | None = None


@router.get("/cases/{case_id}")
async def get_case(case_id: str, caller: Party, service: Running) -> Response:
    """A case, its state and its verdict. A reviewer sees the model's answer only after that."""
    return reply(case_view(await service.ledger.get(case_id), caller))


@router.get("/cases/{case_id}/input")
async def get_input(case_id: str, caller: Party, service: Running) -> Response:
    """The decoded input of a queued case: a PNG image, or a JSON row."""
    case = await service.ledger.get(case_id)
    check_access(case, caller)
    if INPUT not in case.files:
        raise NotFound("Inputs are kept only for cases that go to a reader.", "input_not_kept")
    spec = await service.ledger.spec(case.result.model)
    kept = await service.ledger.file(case, INPUT)
    content, media_type = await asyncio.to_thread(show, kept, spec.input)
    return Response(content, media_type=media_type, headers={"Cache-Control": "no-store"})


@router.get("/cases/{case_id}/files/{name}")
async def get_file(case_id: str, name: str, caller: Party, service: Running) -> Response:
    """A mask or map that a result or a verdict links to."""
    case = await service.ledger.get(case_id)
    if name == INPUT or not (check_access(case, caller) or case.verdict):
        raise NotFound("This case has no such file.", "unknown_file")
    content = await service.ledger.file(case, name)
    media_type = _MEDIA_TYPES[name.rpartition(".")[2]]
    return Response(content, media_type=media_type, headers={"Cache-Control": "no-store"})


@router.post("/reviews/claim", responses={204: {"description": "No case is waiting"}})
async def claim(caller: Reviewer, service: Running) -> Response:
    """Lease the case that has waited longest."""
    case = await service.queue.claim(caller.name)
    if case is None or case.lease is None:
        return Response(status_code=204)
    return reply(
        {
            "case_id": case.id,
            "lease": case.lease.token,
            "expires_at": moment(case.lease.expires_at),
            "model": case.result.model,
            "input": f"/cases/{case.id}/input",
            **task_for(await service.ledger.spec(case.result.model)).question(),
        }
    )


@router.post(
    "/reviews/{case_id}/verdict",
    responses={409: {"description": "The lease was lost"}},
    max_body_size=_MAX_VERDICT_BYTES,
)
async def verdict(case_id: str, body: VerdictBody, caller: Reviewer, service: Running) -> Response:
    """Settle a claimed case. Sending the same verdict again is harmless."""
    case = await service.queue.settle(case_id, caller.name, body.lease, body.model_dump())
    return reply(case_view(case, caller))
