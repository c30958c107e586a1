"""Cases that wait for a worker: who is let in, and who goes next."""

import asyncio
import heapq
import itertools
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from triagate.cases.records import Urgency
from triagate.errors import Overloaded, TriagateError
from triagate.serving.messages import Done, Job

# ASGI's `receive`, once the body is read: it returns when the caller hangs up.
Leaving = Callable[[], Awaitable[Any]]

# For how many times the longest expected wait a case gives way to later, more urgent ones. After
# that it is first, so a flood of urgent cases starves nothing that was let in.
_PATIENCE: dict[Urgency, int] = {"emergency": 0, "urgent": 1, "routine": 3}
_SWEEP_SECONDS = 0.05
_AVERAGE_SECONDS = 5


@dataclass(slots=True, eq=False)
class Ticket:
    job: Job
    reply: asyncio.Future[Done]
    urgency: Urgency = "routine"
    seconds: float = 0.0  # of a worker's time, as expected on arrival
    leaving: Leaving | None = None
    crashes: int = 0  # of workers that had it aboard, hangs included
    kills: int = 0  # of such workers, from outside

    def fail(self, error: TriagateError) -> None:
        if not self.reply.done():
            self.reply.set_exception(error)


@dataclass(slots=True)
class Load:
    cases: int = 0
    seconds: float = 0.0


class Line:
    def __init__(self, max_cases: int, max_seconds: float) -> None:
        self._max_cases, self._max_seconds = max_cases, max_seconds
        self._heap: list[tuple[float, int, Ticket]] = []
        self._numbers = itertools.count()
        self._pressing = Load()  # the part that is not routine
        self._watchers: set[asyncio.Future[Any]] = set()
        self.load = Load()
        self.mean_cases = 0.0  # lately. One instant would make an autoscaler jump at each burst

    def admit(self, urgency: Urgency, workers: int, spare: float = 0) -> None:
        """Routine cases do not count against urgent ones, and nor do `spare` of the others."""
        load = self.load if urgency == "routine" else self._pressing
        if (ahead := load.cases - spare) > 0 and (
            ahead >= self._max_cases
            or load.seconds * ahead / load.cases > self._max_seconds * workers
        ):
            raise Overloaded("Too many cases are waiting for the model. Try again shortly.")

    def join(self, ticket: Ticket, first: bool = False) -> None:
        turn = 0.0 if first else time.monotonic() + _PATIENCE[ticket.urgency] * self._max_seconds
        heapq.heappush(self._heap, (turn, next(self._numbers), ticket))
        self._count(ticket, 1)

    def peek(self) -> Ticket:
        return self._heap[0][2]

    def pop(self) -> Ticket:
        ticket = heapq.heappop(self._heap)[2]
        self._count(ticket, -1)
        return ticket

    async def tend(self) -> None:
        while True:
            newest = next(self._numbers)
            await asyncio.sleep(_SWEEP_SECONDS)
            self._drop_abandoned(newest)
            change = self.load.cases - self.mean_cases
            self.mean_cases += change * _SWEEP_SECONDS / _AVERAGE_SECONDS

    def _drop_abandoned(self, older_than: int) -> None:
        """Listening for a caller's end takes a task, so only cases that have to wait get one."""
        staying = []
        for entry in self._heap:
            _, number, ticket = entry
            if ticket.reply.done():
                self._count(ticket, -1)
                continue
            staying.append(entry)
            if ticket.leaving and number < older_than:
                watcher, ticket.leaving = asyncio.ensure_future(ticket.leaving()), None
                self._watchers.add(watcher)
                watcher.add_done_callback(partial(self._left, ticket))
        if len(staying) < len(self._heap):
            self._heap = sorted(staying)

    def _left(self, ticket: Ticket, watcher: asyncio.Future[Any]) -> None:
        self._watchers.discard(watcher)
        if ticket.reply.done() or watcher.cancelled() or watcher.exception():
            return
        if watcher.result()["type"] == "http.disconnect":
            ticket.fail(TriagateError("The caller hung up first.", "caller_gone", 408))

    def _count(self, ticket: Ticket, change: int) -> None:
        self.load.cases += change
        self.load.seconds += change * ticket.seconds
        if ticket.urgency != "routine":
            self._pressing.cases += change
            self._pressing.seconds += change * ticket.seconds
