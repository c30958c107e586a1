"""Candidates that see live cases after they are answered, in a process of their own."""

import asyncio
import logging
import time
from collections import defaultdict

from triagate.errors import SetupError
from triagate.serving import disagreement
from triagate.serving.catalogue import Versions
from triagate.serving.crew import Crew
from triagate.serving.disagreement import Disagreement
from triagate.serving.lineup import Lineup
from triagate.serving.messages import Done, Job
from triagate.serving.pool import Pool
from triagate.serving.settings import Settings
from triagate.store import Store
from triagate.store.background import POLL_SECONDS, running, surviving
from triagate.tasks import Task, task_for

log = logging.getLogger(__name__)

_MOST_CASES, _MOST_BYTES = 256, 2**26
_BUSY_SECONDS = 0.1  # a longer wait for answers leaves nothing to spare, least of all on a GPU
_SAVE_SECONDS, _RETRY_SECONDS = 1, 60


class Shadows:
    def __init__(self, lineup: Lineup, live: Pool, store: Store, settings: Settings) -> None:
        self.candidates: Versions = {}
        self._lineup, self._live, self._store, self._device = lineup, live, store, settings.device
        self._pool: Pool | None = None
        self._news: dict[tuple[str, str], Disagreement] = defaultdict(Disagreement)
        self._tasks: dict[str, Task] = {}  # by served version
        self._comparing: set[asyncio.Task[None]] = set()
        self._bytes = 0

    def offer(self, case_id: str, content: bytes, served: Done) -> None:
        """For a model among `candidates`. It never waits, and never raises."""
        model, pool = served.result.model, self._pool
        pair = model.version, self.candidates[model.name]
        full = len(self._comparing) >= _MOST_CASES or self._bytes > _MOST_BYTES
        if pool is None or full or self._live.wait_seconds > _BUSY_SECONDS:
            self._news[pair].skipped += 1
            return
        size = len(content) + sum(map(len, served.files.values()))

        async def compare() -> None:
            try:
                other = await pool.submit(Job(model.name, content, False))
                differs = await self._differ(served, other)
                self._news[pair].take(case_id, served, other, differs)
            except Exception:
                self._news[pair].failed += pool is self._pool
            finally:
                self._bytes -= size

        self._bytes += size
        self._comparing.add(task := asyncio.create_task(compare()))
        task.add_done_callback(self._comparing.discard)

    async def run(self) -> None:
        own, retry_at = self._lineup.replicas.own, 0.0
        try:
            async with running(self._save()):
                while True:
                    await asyncio.sleep(POLL_SECONDS)
                    wanted = {
                        name: model.shadow
                        for name, model in self._lineup.catalogue.models.items()
                        if model.shadow and name in self._lineup.bundles
                    }
                    again = wanted and not self._pool and time.monotonic() > retry_at
                    if wanted != self.candidates or again:
                        with surviving("shadow"):
                            own.shadow_fault = await self._change_to(wanted)
                        retry_at = time.monotonic() + _RETRY_SECONDS
        finally:
            await self._change_to({})

    async def _change_to(self, wanted: Versions) -> str | None:
        """Returns why they do not load, if they do not."""
        pool, self._pool, self.candidates = self._pool, None, wanted
        if pool:
            await pool.close()
        if not wanted:
            return None
        try:
            bundles = [await self._lineup.shelf.get(version) for version in wanted.values()]
            crew = await Crew(bundles, self._device, 1, aside=True).start()
        except SetupError as error:
            log.error("This replica cannot load a shadow: %s", error)
            return str(error)
        self._pool = Pool(_MOST_CASES, _RETRY_SECONDS)
        self._pool.employ(crew)
        return None

    async def _differ(self, served: Done, other: Done) -> bool:
        model = served.result.model
        if model.version not in self._tasks:
            self._tasks[model.version] = task_for(self._lineup.bundles[model.name].manifest.spec)
        if (task := self._tasks[model.version]).spatial:
            return await asyncio.to_thread(disagreement.differ, task, served, other)
        return disagreement.differ(task, served, other)

    async def _save(self) -> None:
        while True:
            await asyncio.sleep(_SAVE_SECONDS)
            with surviving("shadow"):
                for pair in list(self._news):
                    await disagreement.add(self._store, *pair, self._news.pop(pair))
