"""The service's handle on one worker process."""

import asyncio
from contextlib import suppress
from typing import Any, Self

from msgspec import msgpack

from triagate.errors import SetupError
from triagate.serving.link import Link
from triagate.serving.messages import Fault, Job, OnTray, Outcomes, Ready, Start, Tiles, frame
from triagate.serving.spawning import spawn
from triagate.serving.tray import Tray

_decode = msgpack.Decoder(Ready | Outcomes | OnTray | Tiles | Fault).decode
_LOAD_SECONDS = 900
_SLACK_SECONDS = 30


class WorkerProcess:
    ready: Ready
    hung = False

    def __init__(
        self,
        process: asyncio.subprocess.Process,
        tray: Tray,
        transport: asyncio.Transport,
        link: Link,
    ) -> None:
        self._process, self._tray, self._transport, self._link = process, tray, transport, link

    @classmethod
    async def start(cls, start: Start, environment: dict[str, str]) -> Self:
        """Returns once the worker has loaded and probed every bundle."""
        process, ours, tray = await spawn(environment)
        connect = asyncio.get_running_loop().create_unix_connection
        worker = cls(process, tray, *await connect(lambda: Link(_decode), sock=ours))
        try:
            worker._send(*frame(start))
            async with asyncio.timeout(_LOAD_SECONDS):
                worker.ready = await worker._link.receive()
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
        labels, sent, place = [], [], 0
        for job in jobs:
            if on_tray := self._tray.put(job.content, place):
                place += len(job.content)
            else:
                sent.append(job.content)
            labels.append((job.model, len(job.content), job.audit, on_tray))
        self._send(*frame(labels), *sent)
        async with asyncio.timeout(time_limit(jobs, self.ready)) as limit:
            while not isinstance(message := await self._receive(), Outcomes):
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
        self._transport.close()
        self._tray = Tray()  # a traceback may hold on to this object for long
        return status

    async def _receive(self) -> Any:
        message = await self._link.receive()
        return _decode(self._tray.view[: message.size]) if isinstance(message, OnTray) else message

    def _send(self, *parts: bytes | memoryview) -> None:
        if self._transport.is_closing():
            raise EOFError
        self._transport.writelines(parts)


def time_limit(jobs: list[Job], ready: Ready) -> float:
    each = (ready.models[job.model].case_seconds + len(job.content) / 2**20 for job in jobs)
    return _SLACK_SECONDS + sum(each)
