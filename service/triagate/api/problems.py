"""Errors as RFC 9457 problem documents."""

import logging
import traceback
from http import HTTPStatus

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from triagate.errors import BadRequest, TriagateError
from triagate.spec import describe_errors

log = logging.getLogger(__name__)

_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}


def problem(error: Exception) -> JSONResponse:
    known = _translate(error)
    document = {
        "type": "about:blank",
        "title": HTTPStatus(known.status).phrase,
        "status": known.status,
        "code": known.code,
        "detail": str(known),
    }
    headers = error.headers if isinstance(error, HTTPException) else _HEADERS.get(known.status)
    return JSONResponse(document, known.status, headers, "application/problem+json")


def _translate(error: Exception) -> TriagateError:
    if isinstance(error, TriagateError):
        return error
    if isinstance(error, RequestValidationError):
        return BadRequest(describe_errors(error.errors()))
    if isinstance(error, HTTPException):
        status = HTTPStatus(error.status_code)
        code = "too_large" if status == 413 else status.name.lower()
        return TriagateError(f"{status.phrase}.", code, status.value)
    # Where it happened, without the error's text, which may quote a case.
    frames = "".join(traceback.format_tb(error.__traceback__))
    log.error("Unexpected %s\n%s", type(error).__name__, frames)
    return TriagateError("The service failed unexpectedly. See its log.")
