"""A case for a patient's chart."""

import time
from typing import Annotated

from fastapi import APIRouter, Query, Response
from msgspec import json

from triagate.api.common import Predictor, Running
from triagate.api.views import own_case
from triagate.delivery.standing import standings
from triagate.hospital import fhir

router = APIRouter()

Subject = Annotated[str | None, Query(pattern=r"^Patient/[A-Za-z0-9.-]{1,64}$")]


@router.get("/cases/{case_id}/fhir")
async def get_fhir(
    case_id: str, caller: Predictor, service: Running, subject: Subject = None
) -> Response:
    """A FHIR R4 transaction Bundle. `subject`, such as Patient/123, is echoed and not kept."""
    case = await own_case(service, caller, case_id)
    bundle = fhir.bundle(case, (await standings(service.ledger, case))[-1], subject)
    await service.trail.saw(caller.name, case.id, "fhir", state=case.state(time.time()))
    return Response(json.encode(bundle), media_type="application/fhir+json")
