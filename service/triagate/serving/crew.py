"""Worker processes that have loaded one set of bundles.

Other bundles get another crew, so loading never holds up a case, and a bundle that crashes or
hangs as it loads takes no serving worker with it.
"""

import asyncio
import os
from collections.abc import Iterable
from typing import Self

from msgspec.structs import replace

from triagate.bundle import Bundle
from triagate.runtime.device import Device, core_count, gpu_count
from triagate.serving.messages import Loaded, Start
from triagate.serving.process import WorkerProcess

# The service is brief when it wakes, and every worker waits on it.
_NICE, _NICE_ASIDE = 5, 19


class Crew:
    def __init__(
        self, bundles: Iterable[Bundle], device: Device, size: int | None, aside: bool = False
    ) -> None:
        """A crew that works `aside` gets only the processor time that answers leave over."""
        self.bundles = {bundle.name: bundle for bundle in bundles}
        self.versions = {name: bundle.version for name, bundle in self.bundles.items()}
        gpus = 0 if device == "cpu" else gpu_count()
        self.size = size or gpus or core_count()
        paths = {bundle.version: str(bundle.path.resolve()) for bundle in self.bundles.values()}
        threads = 1 if aside else max(1, core_count() // self.size)
        self._start = Start(paths, device, threads, _NICE_ASIDE if aside else _NICE)
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(gpus)))).split(",")
        self._environments = [
            {"CUDA_VISIBLE_DEVICES": visible[n % gpus]} if gpus else {} for n in range(self.size)
        ]
        self.workers: dict[int, WorkerProcess] = {}

    @property
    def models(self) -> dict[str, Loaded]:
        """Where workers differ, a fault is what must be known."""
        return {
            name: max(
                (worker.ready.models[name] for worker in self.workers.values()),
                key=lambda loaded: bool(loaded.fault),
            )
            for name in self.bundles
        }

    async def start(self, lazily: bool = False) -> Self:
        """Raises SetupError, and leaves no process behind, unless every worker loads."""
        try:
            hiring = (self.hire(place, lazily) for place in range(self.size))
            for outcome in await asyncio.gather(*hiring, return_exceptions=True):
                if isinstance(outcome, BaseException):
                    raise outcome
        except BaseException:
            await self.dismiss()
            raise
        return self

    async def hire(self, place: int, lazily: bool = True) -> None:
        start = replace(self._start, lazily=lazily)
        self.workers[place] = await WorkerProcess.start(start, self._environments[place])

    async def dismiss(self) -> None:
        for worker in self.workers.values():
            worker.kill()
        for worker in self.workers.values():
            await worker.ended()
