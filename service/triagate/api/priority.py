"""How soon a caller needs a reader."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime

from triagate.cases import Priority
from triagate.cases.records import ALLOWED_WAIT
from triagate.errors import BadRequest


def read_priority(query: Mapping[str, str]) -> Priority:
    wanted = query.get("urgency", "routine").lower()
    urgency = next((known for known in ALLOWED_WAIT if known == wanted), None)
    if urgency is None:
        raise BadRequest(f"urgency is one of {', '.join(ALLOWED_WAIT)}.")
    if "deadline" not in query:
        return Priority(urgency)
    with suppress(ValueError):
        # In a URL, the + of an offset arrives as a space.
        text = query["deadline"]
        deadline = datetime.fromisoformat(text[:11] + text[11:].replace(" ", "+"))
        if deadline.tzinfo:
            return Priority(urgency, deadline.timestamp())
    raise BadRequest("deadline is an ISO 8601 time with its zone, such as 2030-05-02T14:30:00Z.")
