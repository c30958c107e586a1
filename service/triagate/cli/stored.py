"""Opening the store of a service, from a command beside it."""

from contextlib import AbstractAsyncContextManager
from pathlib import Path

from triagate.errors import SetupError
from triagate.review.ledger import Ledger, open_ledger


def stored_ledger(
    state: Path, redis_url: str | None, blobs: str | None
) -> AbstractAsyncContextManager[Ledger]:
    """A mistyped folder must not pass for an empty store."""
    if not redis_url and not (state / "triagate.sqlite").is_file():
        raise SetupError(f"{state} holds no cases. Give the service's --state or --redis-url.")
    return open_ledger(state, redis_url, blobs)
