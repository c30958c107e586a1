"""JSON replies, without FastAPI: `POST /predict` must answer before that is imported."""

from msgspec import json
from starlette.responses import Response


def reply(content: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(json.encode(content), status, headers, "application/json")
