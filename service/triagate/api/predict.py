"""POST /predict. It is plain ASGI, since FastAPI's routing would cost more than a small model."""

import asyncio
from typing import Any
from urllib.parse import parse_qsl

from msgspec import json
from starlette.responses import Response
from starlette.types import Receive, Scope

from triagate.api.priority import read_priority
from triagate.api.replies import reply
from triagate.api.uploads import Headers, Upload
from triagate.auth import Caller
from triagate.cases import ROUTINE
from triagate.cases.records import ALLOWED_WAIT
from triagate.errors import BadRequest
from triagate.serving.archive import zip_series
from triagate.serving.room import Room
from triagate.serving.service import Service

_MAX_KEY_LENGTH = 255
_FILE = {"type": "string", "format": "binary"}

OPENAPI: dict[str, Any] = {
    "summary": "Decide a case",
    "description": "Answers once the case is stored, and queued if the decision is `review`.",
    "security": [{"HTTPBearer": []}],
    "parameters": [
        {"name": "model", "in": "query", "schema": {"type": "string"}},
        {"name": "urgency", "in": "query", "schema": {"type": "string", "enum": [*ALLOWED_WAIT]}},
        {"name": "deadline", "in": "query", "schema": {"type": "string", "format": "date-time"}},
        {"name": "Idempotency-Key", "in": "header", "schema": {"type": "string"}},
        {"name": "Prefer", "in": "header", "schema": {"type": "string", "enum": ["respond-async"]}},
    ],
    "requestBody": {
        "required": True,
        "content": {
            "multipart/form-data": {"schema": {"type": "object", "properties": {"file": _FILE}}},
            "application/octet-stream": {"schema": _FILE},
            "application/json": {"schema": {"type": "object"}},
        },
    },
    "responses": {
        "200": {"description": "The decision, the prediction and its uncertainty"},
        "202": {"description": "With respond-async: the input is stored. Poll its Location"},
        "429": {"description": "Too much is waiting. Try again after Retry-After"},
        "503": {"description": "The case cannot be decided or stored now. Try again"},
    },
}


class Predict:
    def __init__(self, service: Service, room: Room) -> None:
        self._intake, self._backlog, self._room = service.intake, service.backlog, room

    async def __call__(
        self, caller: Caller, headers: Headers, scope: Scope, receive: Receive
    ) -> bytes | Response:
        """The JSON of a 200, or another reply."""
        caller.require("predict")
        text = scope["query_string"]
        query = dict(parse_qsl(text.decode("latin-1"))) if text else {}
        bundle = self._intake.choose(query.get("model"))
        priority = read_priority(query) if query else ROUTINE
        key = idempotency_key(headers)
        later = b"prefer" in headers and _prefers_async(scope)
        if later:
            self._backlog.admit()
        else:
            await self._intake.admit(bundle, priority)

        with Upload(self._room) as upload:
            files = await upload.read(receive, headers, priority.urgency != "routine")
            content = files[0] if len(files) == 1 else await _series(files)
            del files
            if later:
                case_id = await self._backlog.submit(caller.name, bundle, content, key, priority)
                return _accepted(case_id)
            case = await self._intake.submit(caller.name, bundle, content, key, priority, receive)

        return json.encode(case.answer())


def idempotency_key(headers: Headers) -> str | None:
    if (key := headers.get(b"idempotency-key")) is None:
        return None
    if not 0 < len(key) <= _MAX_KEY_LENGTH:
        raise BadRequest(f"An Idempotency-Key has 1 to {_MAX_KEY_LENGTH} characters.")
    return key.decode("latin-1")


async def _series(files: list[bytes]) -> bytes:
    from triagate.inputs.dicom.file import recognises

    if not all(map(recognises, files)):
        raise BadRequest(
            f"This body has {len(files)} files. Send one, or the DICOM files of one series. "
            "Several cases go to /predict/batch.",
            "bad_multipart",
        )
    return await asyncio.to_thread(zip_series, files)


def _prefers_async(scope: Scope) -> bool:
    """RFC 7240: a list of preferences, in one header or several."""
    wishes = b",".join(value for name, value in scope["headers"] if name == b"prefer").lower()
    return any(wish.split(b";")[0].strip() == b"respond-async" for wish in wishes.split(b","))


def _accepted(case_id: str) -> Response:
    headers = {"Location": f"/cases/{case_id}", "Preference-Applied": "respond-async"}
    return reply({"case_id": case_id}, 202, headers)
