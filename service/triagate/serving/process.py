"""The service's handle on one worker process."""

import asyncio
from contextlib import suppress
from typing import Self

from msgspec import msgpack

from triagate.errors import SetupError
from triagate.serving.messages import LENGTH, Fault, Job, Outcomes, Ready, Start, Tiles, frame
from triagate.serving.spawning import spawn

_decode = msgpack.Decoder(Outcomes | Tiles | Fault).decode
_LOAD_SECONDS = 900
_SLACK_SECONDS = 30


class WorkerProcess:
    ready: Ready
    hung = False

    def __init__(
        self,
        process: asyncio.subprocess.Process,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        self._process, self._reader, self._writer = process, reader, writer

    @classmethod
    async def start(cls, start: Start, environment: dict[str, str]) -> Self:
        """Returns once the worker has loaded and probed every bundle."""
        process, ours = await spawn(environment)
        worker = cls(process, *await asyncio.open_unix_connection(sock=ours, limit=2**22))
        try:
            worker._writer.writelines(frame(start))
            async with asyncio.timeout(_LOAD_SECONDS):
                worker.ready = msgpack.decode(await worker._receive(), type=Ready)
            if worker.ready.error:
                raise SetupError(worker.ready.error)
        except BaseException as error:
            worker.kill()
            await worker.ended()
            if isinstance(error, EOFError | OSError):
                raise SetupError("A worker died or hung while it loaded the bundles.") from None
            raise
        return worker

    async def run(self, jobs: list[Job]) -> Outcomes:
        """Raises EOFError or ConnectionError if the worker dies, and TimeoutError if it hangs."""
        self._writer.writelines(frame(jobs))
        async with asyncio.timeout(time_limit(jobs, self.ready)) as limit:
            while not isinstance(message := _decode(await self._receive()), Outcomes):
                loaded = self.ready.models[message.model]
                if isinstance(message, Fault):
                    loaded.fault = message.reason
                else:
                    limit.reschedule((limit.when() or 0) + message.count * loaded.case_seconds)
        return message

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            self._process.kill()

    async def ended(self) -> int:
        status = await self._process.wait()
        self._writer.close()
        return status

    async def _receive(self) -> bytes:
        (length,) = LENGTH.unpack(await self._reader.readexactly(LENGTH.size))
        return await self._reader.readexactly(length)


def time_limit(jobs: list[Job], ready: Ready) -> float:
    each = (ready.models[job.model].case_seconds + len(job.content) / 2**20 for job in jobs)
    return _SLACK_SECONDS + sum(each)
