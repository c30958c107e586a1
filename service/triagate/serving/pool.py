"""Batching across requests.

A free worker takes its share of whatever is waiting, at once. Batches grow with the load, and a
lone request never waits for company.
"""

import asyncio
import logging
import signal
import time
from collections import defaultdict
from contextlib import suppress

from triagate.cases.records import Urgency
from triagate.errors import BadInput, NotFound, SetupError, TriagateError, Unavailable
from triagate.serving.crew import Crew
from triagate.serving.line import Leaving, Line, Ticket
from triagate.serving.messages import Done, Failed, Job, Loaded
from triagate.serving.process import WorkerProcess

log = logging.getLogger(__name__)

WORKER_LOST = "worker_lost"
_BATCH_SECONDS = 0.1  # longer batches gain little, and an urgent case may have to wait for one
# Every batch has a cost of its own. A second one costs more than it gains if the work is brief:
# under what this process spends on so many cases, which follows the machine's speed.
_BRIEF_CASES, _LONGEST_BRIEF = 25, 0.008
_BATCH_BYTES = 2**24
_CRASHES = 3  # a worker may crash for reasons of its own, so once does not condemn a case
_KILLS = 5


class Pool:
    crew: Crew

    def __init__(self, max_waiting: int, max_wait_seconds: float) -> None:
        self.line = Line(max_waiting, max_wait_seconds)
        self._arrived = asyncio.Event()
        self._tasks = {asyncio.create_task(self.line.tend())}
        self._case_seconds: dict[str, float] = defaultdict(lambda: _BATCH_SECONDS)
        self._idle = self._broken = 0
        self._brief, self._spent = _LONGEST_BRIEF, time.thread_time()
        self._brief_until = 0.0  # a worker with a brief batch should be free by then
        self.size = self.alive = 0

    @property
    def models(self) -> dict[str, Loaded]:
        return self.crew.models

    @property
    def wait_seconds(self) -> float:
        """What a new routine case can expect."""
        return self.line.load.seconds / self.size if self.line.load.cases else 0.0

    def employ(self, crew: Crew) -> None:
        """Whatever waits goes to this crew. The last one finishes its batches, and ends."""
        self.crew, self.size, self._broken = crew, crew.size, 0
        self._arrived.set()
        for place in range(crew.size):
            self.alive += 1
            self._tasks.add(task := asyncio.create_task(self._supervise(crew, place)))
            task.add_done_callback(self._tasks.discard)

    async def close(self) -> None:
        await asyncio.sleep(0)  # a supervisor that has not begun would not end its worker
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._fail_waiting()

    def submit(
        self, job: Job, urgency: Urgency = "routine", leaving: Leaving | None = None
    ) -> asyncio.Future[Done]:
        """Takes any case: `line.admit` is for its caller to ask."""
        if self._broken == self.size:
            raise _no_worker()
        reply = asyncio.get_running_loop().create_future()
        self.line.join(Ticket(job, reply, urgency, self._case_seconds[job.model], leaving))
        self._arrived.set()
        return reply

    async def _supervise(self, crew: Crew, place: int) -> None:
        while True:
            worker, batch = crew.workers[place], list[Ticket]()
            feeder = asyncio.create_task(self._feed(crew, worker, batch))
            try:
                status = await worker.ended()
            finally:
                self.alive -= 1
                feeder.cancel()
                worker.kill()
                killed = await worker.ended() == -signal.SIGKILL and not worker.hung
                self._retry(batch, killed)
            if crew is not self.crew:
                return
            log.warning("A worker ended with status %s; replacing it.", status)
            if not await self._replace(crew, place):
                return
            self.alive += 1

    async def _replace(self, crew: Crew, place: int) -> bool:
        """False if another crew took over meanwhile."""
        with suppress(SetupError, OSError):
            await crew.hire(place)
            return True
        self._broken += crew is self.crew
        try:
            while crew is self.crew:
                try:
                    await crew.hire(place)
                    return True
                except (SetupError, OSError) as error:
                    log.error("Cannot start a worker: %s", error)
                if self._broken == self.size:
                    self._fail_waiting()
                await asyncio.sleep(2)
            return False
        finally:
            self._broken -= crew is self.crew

    async def _feed(self, crew: Crew, worker: WorkerProcess, batch: list[Ticket]) -> None:
        """`batch` holds what is aboard, for the supervisor to retry."""
        try:
            while crew is self.crew:
                soon = self._brief_until - time.monotonic()
                if soon > 0 and self.line.load.seconds < self._brief:
                    await asyncio.sleep(max(soon, 0.001))
                    continue
                self._take(batch)
                if batch:
                    await self._run(worker, batch)
                    batch.clear()
                    continue
                self._idle += 1
                self._arrived.clear()
                try:
                    await self._arrived.wait()
                finally:
                    self._idle -= 1
        except Exception as error:
            worker.hung = isinstance(error, TimeoutError)
            if isinstance(error, EOFError | ConnectionError):
                await asyncio.sleep(1)  # it is ending, and its own status says whose fault that is
        worker.kill()

    async def _run(self, worker: WorkerProcess, batch: list[Ticket]) -> None:
        costs = self._case_seconds
        models = [ticket.job.model for ticket in batch]
        if (expected := sum(map(costs.__getitem__, models))) < self._brief:
            self._brief_until = time.monotonic() + self._brief
        outcomes = await worker.run([ticket.job for ticket in batch])
        self._brief_until = 0.0
        before, self._spent = self._spent, time.thread_time()
        brief = min(_BRIEF_CASES * (self._spent - before) / len(batch), 2 * _LONGEST_BRIEF)
        self._brief = min(self._brief + (brief - self._brief) / 16, _LONGEST_BRIEF)
        surprise = outcomes.seconds / expected
        for model in set(models):
            costs[model] *= 1 + (surprise - 1) / 8
        for ticket, outcome in zip(batch, outcomes.each, strict=True):
            if isinstance(outcome, Failed):
                ticket.fail(TriagateError(outcome.message, outcome.code, outcome.status))
            elif not ticket.reply.done():
                ticket.reply.set_result(outcome)

    def _take(self, batch: list[Ticket]) -> None:
        line, served = self.line, self.crew.bundles
        # Some are left for the next worker that comes free, or it would sit idle.
        brief = line.load.seconds < self._brief
        share = line.load.cases / (1 if brief else self._idle + 1.5)
        size, seconds = 0, 0.0
        while line.load.cases and len(batch) < share and size < _BATCH_BYTES:
            ticket = line.peek()
            seconds += self._case_seconds[ticket.job.model]
            # A case that was aboard when a worker died goes alone, so that it takes none with it.
            suspect = ticket.crashes or ticket.kills
            if batch and (suspect or seconds > _BATCH_SECONDS):
                return
            line.pop()
            if ticket.job.model not in served:
                ticket.fail(NotFound("This model is no longer served.", "unknown_model"))
            elif not ticket.reply.done():
                batch.append(ticket)
                size += len(ticket.job.content)
                if suspect:
                    return

    def _retry(self, batch: list[Ticket], killed: bool) -> None:
        """A kill comes from outside, so it never makes an input the caller's fault."""
        for ticket in batch:
            ticket.kills += killed
            ticket.crashes += not killed
            if ticket.crashes == _CRASHES:
                ticket.fail(BadInput("This input crashes or hangs a worker.", "decoder_failed"))
            elif ticket.kills == _KILLS:
                message = "Each worker that took this case was killed, perhaps for want of memory."
                ticket.fail(Unavailable(message, WORKER_LOST))
            else:
                self.line.join(ticket, first=True)
        self._arrived.set()

    def _fail_waiting(self) -> None:
        while self.line.load.cases:
            self.line.pop().fail(_no_worker())


def _no_worker() -> Unavailable:
    return Unavailable("No worker can be started. See the service's log.", "no_worker")
