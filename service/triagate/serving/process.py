"""The service's handle on one worker process."""

import asyncio
import os
import socket
import sys
from contextlib import suppress
from typing import Self

from msgspec import msgpack

from triagate.errors import SetupError
from triagate.serving.messages import LENGTH, Done, Failed, Fault, Job, Ready, Start, Tiles, frame

_decode = msgpack.Decoder(list[Done | Failed] | Tiles | Fault).decode
_LOAD_SECONDS = 900
_SLACK_SECONDS = 30
# Or glibc maps each large buffer afresh, and its page faults take a third of a large image's time.
_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**27)}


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
        ours, theirs = socket.socketpair()
        for end in (ours, theirs):  # a large input then takes fewer turns of the event loop
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**22)
        with theirs:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "triagate.serving.worker", str(theirs.fileno())),
                pass_fds=[theirs.fileno()],
                stdin=asyncio.subprocess.DEVNULL,
                env={**_ALLOCATOR, **os.environ, "OPENBLAS_NUM_THREADS": "1", **environment},
            )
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

    async def run(self, jobs: list[Job]) -> list[Done | Failed]:
        """Raises EOFError or ConnectionError if the worker dies, and TimeoutError if it hangs."""
        self._writer.writelines(frame(jobs))
        async with asyncio.timeout(time_limit(jobs, self.ready)) as limit:
            while not isinstance(message := _decode(await self._receive()), list):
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
