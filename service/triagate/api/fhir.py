"""A case for a patient's chart."""

import time
from typing import Annotated

from fastapi import APIRouter, Query, Response
from msgspec import json

from triagate.api.common import Predictor, Running
from triagate.api.views import owns
from triagate.delivery.standing import standings
from triagate.hospital import fhir
from triagate.review.ledger import no_such_case

router = APIRouter()

Subject = Annotated[str | None, Query(pattern=r"^Patient/[A-Za-z0-9.-]{1,64}$")]


@router.get("/cases/{case_id}/fhir")
async def get_fhir(
    case_id: str, caller: Predictor, service: Running, subject: Subject = None
) -> Response:
    """A FHIR R4 transaction Bundle. `subject`, such as Patient/123, is echoed and not kept."""
    case = await service.ledger.get(case_id)
    if not owns(caller, case.caller):
        raise no_such_case()
    bundle = fhir.bundle(case, (await standings(service.ledger, case))[-1], subject)
    await service.trail.saw(caller.name, case.id, "fhir", state=case.state(time.time()))
    return Response(json.encode(bundle), media_type="application/fhir+json")
