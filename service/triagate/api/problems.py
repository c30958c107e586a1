"""Errors as RFC 9457 problem documents."""

import re
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from triagate.errors import BadRequest, TriagateError
from triagate.spec import describe_errors
from triagate.store.background import log_unexpected

_QUOTED_KEY = re.compile(r"unknown key .*(?=; (did you mean|the keys are) )", re.DOTALL)


def problem(error: Exception, path: str) -> JSONResponse:
    known = _translate(error)
    document = describe(known)
    if path.startswith("/v2"):
        document["error"] = document["detail"]  # where Open Inference Protocol clients look
    headers = dict(error.headers or {}) if isinstance(error, HTTPException) else {}
    if known.status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    elif known.status == 405 and path == "/predict":
        headers["Allow"] = "POST"
    elif known.status in (429, 503):
        headers["Retry-After"] = str(known.retry_after)
    return JSONResponse(document, known.status, headers, "application/problem+json")


def describe(error: Exception) -> dict[str, Any]:
    known = _translate(error)
    return {
        "type": "about:blank",
        "title": HTTPStatus(known.status).phrase,
        "status": known.status,
        "code": known.code,
        "detail": str(known),
    }


def invalid_request(findings: Sequence[dict[str, Any]]) -> BadRequest:
    """Without the name of an unknown key, which is the caller's text as much as a value is."""
    unquoted = [each | {"msg": _QUOTED_KEY.sub("an unknown key", each["msg"])} for each in findings]
    return BadRequest(describe_errors(unquoted))


def _translate(error: Exception) -> TriagateError:
    if isinstance(error, TriagateError):
        return error
    if isinstance(error, HTTPException):
        status = HTTPStatus(error.status_code)
        code = "too_large" if status == 413 else status.name.lower()
        return TriagateError(f"{status.phrase}.", code, status.value)
    log_unexpected(error)
    return TriagateError("The service failed unexpectedly. See its log.")
