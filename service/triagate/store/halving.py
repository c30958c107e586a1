"""Bisection, where each look is a trip to the store."""

from collections.abc import Awaitable, Callable


async def first_where(holds: Callable[[int], Awaitable[bool]], low: int, high: int) -> int:
    """The first of `range(low, high)` from which on `holds` is true, or else `high`."""
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if await holds(middle) else (middle + 1, high)
    return low
