"""Batching across requests.

A free worker takes its share of whatever is waiting, at once. Batches grow with the load, and a
lone request never waits for company.
"""

import asyncio
import logging
import math
import os
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from triagate.bundle import Bundle
from triagate.errors import BadInput, Overloaded, SetupError, TriagateError, Unavailable
from triagate.runtime.device import Device, core_count, gpu_count
from triagate.serving.messages import Done, Failed, Job, Loaded, Start
from triagate.serving.process import WorkerProcess

log = logging.getLogger(__name__)

MAX_WAITING = 4096
_BATCH_SECONDS = 0.03  # longer batches gain nothing, and leave other workers without work
_BATCH_BYTES = 2**22
_TRIES = 3  # a worker may die for reasons of its own, so one death does not condemn a case


@dataclass(slots=True)
class _Ticket:
    job: Job
    reply: asyncio.Future[Done]
    tries: int = 0


class Pool:
    models: dict[str, Loaded]

    def __init__(self, bundles: Sequence[Bundle], device: Device, workers: int | None) -> None:
        gpus = 0 if device == "cpu" else gpu_count()
        self.size = workers or gpus or core_count()
        paths = {bundle.version: str(bundle.path.resolve()) for bundle in bundles}
        self._start = Start(paths, device, max(1, core_count() // self.size))
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(gpus)))).split(",")
        self._environments = [
            {"CUDA_VISIBLE_DEVICES": visible[n % gpus]} if gpus else {} for n in range(self.size)
        ]
        self._waiting: deque[_Ticket] = deque()
        self._arrived = asyncio.Event()
        self._supervisors: list[asyncio.Task[None]] = []
        self._case_seconds = _BATCH_SECONDS
        self._idle = self._broken = 0
        self.alive = 0

    @property
    def backlog(self) -> int:
        return len(self._waiting)

    async def start(self) -> None:
        starting = [WorkerProcess.start(self._start, env) for env in self._environments]
        workers = await asyncio.gather(*starting, return_exceptions=True)
        for worker, environment in zip(workers, self._environments, strict=True):
            if isinstance(worker, WorkerProcess):
                self.models = worker.ready.models
                self._supervisors.append(asyncio.create_task(self._supervise(worker, environment)))
        await asyncio.sleep(0)
        for worker in workers:
            if isinstance(worker, BaseException):
                raise worker

    async def close(self) -> None:
        for supervisor in self._supervisors:
            supervisor.cancel()
        await asyncio.gather(*self._supervisors, return_exceptions=True)

    def submit(self, job: Job) -> asyncio.Future[Done]:
        if self._broken == self.size:
            raise _no_worker()
        if len(self._waiting) >= MAX_WAITING:
            raise Overloaded("Too many cases are waiting for the model. Try again shortly.")
        ticket = _Ticket(job, asyncio.get_running_loop().create_future())
        self._waiting.append(ticket)
        self._arrived.set()
        return ticket.reply

    async def _supervise(self, worker: WorkerProcess, environment: dict[str, str]) -> None:
        while True:
            self.alive += 1
            feeder = asyncio.create_task(self._feed(worker))
            try:
                log.warning("A worker ended with status %s; replacing it.", await worker.ended())
            finally:
                self.alive -= 1
                feeder.cancel()
                worker.kill()
                await worker.ended()
            worker = await self._replace(environment)

    async def _replace(self, environment: dict[str, str]) -> WorkerProcess:
        with suppress(SetupError, OSError):
            return await WorkerProcess.start(self._start, environment)
        self._broken += 1
        try:
            while True:
                try:
                    return await WorkerProcess.start(self._start, environment)
                except (SetupError, OSError) as error:
                    log.error("Cannot start a worker: %s", error)
                while self._broken == self.size and self._waiting:
                    _fail(self._waiting.popleft(), _no_worker())
                await asyncio.sleep(2)
        finally:
            self._broken -= 1

    async def _feed(self, worker: WorkerProcess) -> None:
        while True:
            self._idle += 1
            try:
                while not (batch := self._take()):
                    self._arrived.clear()
                    await self._arrived.wait()
            finally:
                self._idle -= 1
            began = time.perf_counter()
            try:
                outcomes = await worker.run(
                    [ticket.job for ticket in batch], self._time_limit(batch)
                )
            except (Exception, asyncio.CancelledError):
                worker.kill()
                self._retry(batch)
                return
            seconds = (time.perf_counter() - began) / len(batch)
            self._case_seconds += (seconds - self._case_seconds) / 8
            for ticket, outcome in zip(batch, outcomes, strict=True):
                if isinstance(outcome, Failed):
                    _fail(ticket, TriagateError(outcome.message, outcome.code, outcome.status))
                elif not ticket.reply.done():
                    ticket.reply.set_result(outcome)

    def _take(self) -> list[_Ticket]:
        # Some are left for the next worker that comes free, or it would sit idle.
        fair = len(self._waiting) / (self._idle + 0.5)
        share = math.ceil(min(fair, _BATCH_SECONDS / self._case_seconds))
        batch: list[_Ticket] = []
        size = 0
        while len(batch) < share and size < _BATCH_BYTES:
            # A case that was aboard when a worker died goes alone, so that it takes none with it.
            if batch and (batch[0].tries or self._waiting[0].tries):
                break
            batch.append(self._waiting.popleft())
            size += len(batch[-1].job.content)
        return batch

    def _time_limit(self, batch: list[_Ticket]) -> float:
        return 30 + sum(
            self.models[ticket.job.model].case_seconds + len(ticket.job.content) / 2**20
            for ticket in batch
        )

    def _retry(self, batch: list[_Ticket]) -> None:
        for ticket in reversed(batch):
            ticket.tries += 1
            if ticket.tries < _TRIES:
                self._waiting.appendleft(ticket)
            else:
                _fail(ticket, BadInput("This input crashes or hangs a worker.", "decoder_failed"))
        self._arrived.set()


def _fail(ticket: _Ticket, error: TriagateError) -> None:
    if not ticket.reply.done():
        ticket.reply.set_exception(error)


def _no_worker() -> Unavailable:
    return Unavailable("No worker can be started. See the service's log.", "no_worker")
