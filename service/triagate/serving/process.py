"""The service's handle on one worker process."""

import asyncio
import os
import socket
import sys
from contextlib import suppress
from typing import Self

from msgspec import msgpack

from triagate.errors import SetupError
from triagate.serving.messages import LENGTH, Done, Failed, Job, Ready, Start, Tiles, frame

_decode = msgpack.Decoder(list[Done | Failed] | Tiles).decode


class WorkerProcess:
    ready: Ready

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
        with theirs:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "triagate.serving.worker", str(theirs.fileno())),
                pass_fds=[theirs.fileno()],
                stdin=asyncio.subprocess.DEVNULL,
                env={**os.environ, "OPENBLAS_NUM_THREADS": "1", **environment},
            )
        worker = cls(process, *await asyncio.open_unix_connection(sock=ours, limit=2**22))
        try:
            worker._writer.writelines(frame(start))
            worker.ready = msgpack.decode(await worker._receive(), type=Ready)
            if worker.ready.error:
                raise SetupError(worker.ready.error)
        except BaseException as error:
            worker.kill()
            await worker.ended()
            if isinstance(error, EOFError | OSError):
                raise SetupError("A worker died while it loaded the bundles.") from None
            raise
        return worker

    async def run(self, jobs: list[Job], seconds: float) -> list[Done | Failed]:
        """Raises EOFError or OSError if the worker dies, or takes longer than `seconds`."""
        self._writer.writelines(frame(jobs))
        async with asyncio.timeout(seconds) as limit:
            while isinstance(message := _decode(await self._receive()), Tiles):
                more = message.count * self.ready.models[message.model].case_seconds
                limit.reschedule((limit.when() or 0) + more)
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
