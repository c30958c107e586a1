"""POST /predict. It is plain ASGI, since FastAPI's routing would cost more than a small model."""

from typing import Any
from urllib.parse import parse_qs

from msgspec import json
from starlette.types import Receive, Scope, Send

from triagate.api.uploads import Allowance
from triagate.auth import Caller
from triagate.errors import BadRequest
from triagate.serving.service import Service

_MAX_KEY_LENGTH = 255
_FILE = {"type": "string", "format": "binary"}

OPENAPI: dict[str, Any] = {
    "summary": "Decide a case",
    "description": "Answers once the case is stored, and queued if the decision is `review`.",
    "security": [{"HTTPBearer": []}],
    "parameters": [
        {"name": "model", "in": "query", "schema": {"type": "string"}},
        {"name": "Idempotency-Key", "in": "header", "schema": {"type": "string"}},
    ],
    "requestBody": {
        "required": True,
        "content": {
            "multipart/form-data": {"schema": {"type": "object", "properties": {"file": _FILE}}},
            "application/octet-stream": {"schema": _FILE},
            "application/json": {"schema": {"type": "object"}},
        },
    },
    "responses": {"200": {"description": "The decision, the prediction and its uncertainty"}},
}


class Predict:
    def __init__(self, service: Service) -> None:
        self._intake = service.intake
        self._allowance = Allowance(service.settings.max_upload_mib)

    async def __call__(
        self,
        caller: Caller,
        headers: dict[bytes, bytes],
        scope: Scope,
        receive: Receive,
        send: Send,
    ) -> None:
        caller.require("predict")
        query = scope["query_string"]
        models = parse_qs(query.decode("latin-1")).get("model") if query else None
        bundle = self._intake.choose(models[-1] if models else None)
        key = headers.get(b"idempotency-key")
        if key is not None and not 0 < len(key) <= _MAX_KEY_LENGTH:
            raise BadRequest(f"An Idempotency-Key has 1 to {_MAX_KEY_LENGTH} characters.")

        with self._allowance.upload() as upload:
            content = await upload.read(receive, headers)
            case = await self._intake.submit(
                caller.name, bundle, content, key.decode("latin-1") if key else None
            )

        body = json.encode(case.answer())
        reply = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": reply})
        await send({"type": "http.response.body", "body": body})
