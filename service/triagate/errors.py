"""Errors that a user can act on.

Each knows its HTTP status and a stable code. A message names the cause and the fix, and never
quotes the content of a case.
"""


class TriagateError(Exception):
    status = 500
    code = "internal_error"
    retry_after = 1  # seconds, sent with 429 and 503

    def __init__(self, message: str, code: str | None = None, status: int | None = None) -> None:
        super().__init__(message)
        self.code = code or self.code
        self.status = status or self.status


class SetupError(TriagateError):
    """A wrong model.toml, model, data set, bundle or option."""

    code = "bad_setup"


class BadRequest(TriagateError):
    status = 422
    code = "invalid_request"


class BadInput(BadRequest):
    """A case that cannot be read, or does not fit the model."""

    code = "unreadable_input"


class UnknownFormat(BadInput):
    status = 415
    code = "unknown_format"


class TooLarge(BadInput):
    status = 413
    code = "too_large"


class Unauthenticated(TriagateError):
    status = 401
    code = "unauthenticated"


class Forbidden(TriagateError):
    status = 403
    code = "forbidden"


class NotFound(TriagateError):
    status = 404
    code = "not_found"


class Conflict(TriagateError):
    status = 409
    code = "conflict"


class Overloaded(TriagateError):
    status = 429
    code = "overloaded"


class Unavailable(TriagateError):
    status = 503
    code = "unavailable"
