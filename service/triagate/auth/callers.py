"""The holder of a key: what it may do, and how often."""

import math
from typing import Literal

from msgspec import Struct

from triagate.errors import Forbidden, Overloaded

Role = Literal["predict", "review", "monitor", "admin"]


class Caller(Struct, frozen=True):
    name: str
    roles: list[Role]
    rate_limit: float | None = None  # requests a second; None leaves it to the service

    def may(self, role: Role) -> bool:
        return role in self.roles or "admin" in self.roles

    def require(self, *roles: Role) -> None:
        if not any(map(self.may, roles)):
            raise Forbidden(f"This needs a key with the role {' or '.join(roles)}.")


class Pace:
    """A token bucket for each caller, which holds one second of its requests."""

    def __init__(self) -> None:
        self._buckets: dict[str, tuple[float, float]] = {}

    def spend(self, name: str, rate: float, now: float) -> None:
        full = max(rate, 1)
        tokens, then = self._buckets.get(name, (full, now))
        tokens = min(full, tokens + (now - then) * rate)
        if tokens < 1:
            error = Overloaded(f"This key may make {rate:g} requests a second.", "rate_limited")
            error.retry_after = math.ceil((1 - tokens) / rate)
            raise error
        self._buckets[name] = tokens - 1, now
