"""The audit trail, and the cases of a model version. For admins, since neither is blind."""

import asyncio
import time
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse

from triagate.api.common import Admin, Running, reply
from triagate.audit import touched
from triagate.audit.chain import PATTERN, Head
from triagate.audit.export import begin_export
from triagate.cases import Case, ModelId, moment
from triagate.errors import NotFound

router = APIRouter()


@router.get("/audit/head")
async def trail_head(_: Admin, service: Running) -> Response:
    """The chain's hash after every event so far. Keep it where the store's admins cannot write."""
    return reply({"head": str(await service.trail.head())})


@router.get("/audit")
async def export_trail(
    caller: Admin,
    service: Running,
    after: Annotated[
        str | None, Query(pattern=PATTERN, description="The head on which an earlier export ended")
    ] = None,
) -> Response:
    """The trail as lines of JSON, for `triagate audit verify`."""
    lines = await begin_export(service.trail, caller.name, Head.parse(after) if after else Head())
    return StreamingResponse(lines, media_type="application/x-ndjson")


@router.get("/models/{name}/versions/{version}/cases")
async def cases_of_version(
    name: str,
    version: str,
    caller: Admin,
    service: Running,
    limit: Annotated[int, Query(ge=1, le=1000)] = 200,
    cursor: Annotated[int, Query(ge=0, le=2**53)] = 0,
) -> Response:
    """Every case that this version decided, oldest first, whether or not it is still served."""
    ledger, model = service.ledger, ModelId(name, version)
    if not await ledger.store.get(f"model:{version}") or (await ledger.spec(model)).name != name:
        raise NotFound("This store has never served that version of that model.", "unknown_model")
    await service.trail.head()  # the list is made as the trail is sealed
    case_ids, total = await touched.read(ledger.store, model, cursor, limit)
    found = await asyncio.gather(*map(ledger.find, case_ids))
    await service.trail.note(
        caller.name, "version.listed", model=model, start=cursor, count=len(case_ids)
    )
    rows = [_row(*pair) for pair in zip(case_ids, found, strict=True)]
    end = cursor + len(rows)
    return reply({"cases": rows, "total": total, "cursor": end if end < total else None})


def _row(case_id: str, case: Case | None) -> dict[str, Any]:
    if case is None:
        return {"case_id": case_id, "state": "removed"}
    return {
        "case_id": case_id,
        "state": case.state(time.time()),
        "created_at": moment(case.created_at),
        "caller": case.caller,
        "decision": case.result.decision,
        "prediction": case.answer()["prediction"],
        "verdict": case.verdict_view(),
    }
