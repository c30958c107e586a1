"""STOW-RS (DICOM PS3.18 10.5)."""

import asyncio
import re
from typing import Any

from fastapi import APIRouter, Request, Response
from msgspec import json

from triagate.api.common import UNLIMITED, Predictor, Running, Uploading
from triagate.errors import BadRequest, TriagateError, UnknownFormat
from triagate.hospital.instances import read_instance
from triagate.hospital.receiver import MISMATCH, Receiver, refusal

router = APIRouter(prefix="/dicomweb", max_body_size=UNLIMITED)

_CLASS, _INSTANCE, _URL = "00081150", "00081155", "00081190"
_WARNING, _FAILURE = "00081196", "00081197"
_FAILED, _STORED, _OTHER_FAILURES = "00081198", "00081199", "0008119A"
_UID = re.compile(r"[0-9.]{1,64}")
_RESPONSES: dict[int | str, dict[str, Any]] = {
    202: {"description": "Some instances failed, or matched no route"},
    409: {"description": "Every instance failed"},
}


@router.post("/studies", responses=_RESPONSES)
@router.post("/studies/{study}", responses=_RESPONSES)
async def store_instances(
    request: Request,
    caller: Predictor,
    service: Running,
    upload: Uploading,
    model: str | None = None,
) -> Response:
    """Answers once the instances are on disk. Each one's Retrieve URL is that of its case."""
    headers = dict(request.scope["headers"])
    media_type = headers.get(b"content-type", b"").lower()
    if not media_type.startswith(b"multipart/related") or b"application/dicom+" in media_type:
        raise UnknownFormat('Send multipart/related; type="application/dicom".')
    if model is not None or not service.site.dicom.routes:
        service.intake.choose(model)
    # Read even while the store is down, so that a series knows which slices it was refused.
    receiver: Receiver = request.app.state.receiver
    study = request.path_params.get("study")

    listed: dict[str, list[dict[str, Any]]] = {_STORED: [], _FAILED: [], _OTHER_FAILURES: []}
    for content in await upload.read(request.receive, headers):
        item: dict[str, Any] = {}
        try:
            instance = await asyncio.to_thread(read_instance, content)
            for tag, keyword in ((_CLASS, "SOPClassUID"), (_INSTANCE, "SOPInstanceUID")):
                if _UID.fullmatch(uid := instance.values(keyword)[0]):  # or it may be any text
                    item[tag] = _element("UI", uid)
            if study and instance.header.StudyInstanceUID != study:
                raise BadRequest("It belongs to another study.", "other_study")
            receipt = await receiver.receive(caller.name, instance, model)
        except TriagateError as error:
            if error.status in (429, 503):
                raise  # the whole request can be sent again, at no cost
            service.metrics.instances.labels("refused").inc()
            reason = MISMATCH if error.code == "other_study" else refusal(error.status)
            place = _FAILED if item else _OTHER_FAILURES
            listed[place].append(item | {_FAILURE: _element("US", reason)})
            continue
        if receipt.status:
            item[_WARNING] = _element("US", receipt.status)
        if receipt.case_ids:
            item[_URL] = _element("UR", f"{request.base_url}cases/{receipt.case_ids[0]}")
        listed[_STORED].append(item)

    flawed = (
        listed[_FAILED] or listed[_OTHER_FAILURES] or any(_WARNING in x for x in listed[_STORED])
    )
    status = 409 if not listed[_STORED] else 202 if flawed else 200
    document = {tag: {"vr": "SQ", "Value": items} for tag, items in sorted(listed.items()) if items}
    return Response(json.encode(document), status, media_type="application/dicom+json")


def _element(kind: str, value: object) -> dict[str, Any]:
    return {"vr": kind, "Value": [value]}
