"""Looking up a case, decided or not."""

from fastapi import APIRouter, Response

from triagate.api.common import Party, Running, reply
from triagate.api.views import case_view, owns, submission_view
from triagate.review.ledger import no_such_case

router = APIRouter()


@router.get("/cases/{case_id}", responses={202: {"description": "It is not decided yet"}})
async def look_up_case(case_id: str, caller: Party, service: Running) -> Response:
    """A case, its state and its verdict. A reviewer sees the model's answer only after that."""
    # In this order, since a case is stored before its submission is struck.
    item = await service.ledger.submissions.find(case_id)
    if case := await service.ledger.find(case_id):
        return reply(case_view(case, caller))
    if item is None or not owns(caller, item.value.caller):
        raise no_such_case()
    if item.value.failure:
        return reply(submission_view(item.value))
    return reply(submission_view(item.value), 202, {"Retry-After": "1"})
