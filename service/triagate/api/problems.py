"""Errors as RFC 9457 problem documents."""

from http import HTTPStatus
from typing import Any

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from triagate.errors import BadRequest, TriagateError
from triagate.spec import describe_errors
from triagate.store.background import log_unexpected

_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}


def problem(error: Exception, path: str) -> JSONResponse:
    document = describe(error)
    if path.startswith("/v2"):
        document["error"] = document["detail"]  # where Open Inference Protocol clients look
    status = document["status"]
    headers = error.headers if isinstance(error, HTTPException) else _HEADERS.get(status)
    return JSONResponse(document, status, headers, "application/problem+json")


def describe(error: Exception) -> dict[str, Any]:
    known = _translate(error)
    return {
        "type": "about:blank",
        "title": HTTPStatus(known.status).phrase,
        "status": known.status,
        "code": known.code,
        "detail": str(known),
    }


def _translate(error: Exception) -> TriagateError:
    if isinstance(error, TriagateError):
        return error
    if isinstance(error, RequestValidationError):
        return BadRequest(describe_errors(error.errors()))
    if isinstance(error, HTTPException):
        status = HTTPStatus(error.status_code)
        code = "too_large" if status == 413 else status.name.lower()
        return TriagateError(f"{status.phrase}.", code, status.value)
    log_unexpected(error)
    return TriagateError("The service failed unexpectedly. See its log.")
