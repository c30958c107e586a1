"""The models that this replica serves, kept in step with the catalogue."""

import asyncio
import logging
import time
from collections.abc import Callable, Collection, Mapping

from msgspec.structs import replace

from triagate.bundle import Bundle
from triagate.cases import ModelId
from triagate.errors import BadRequest, NotFound, SetupError, Unavailable
from triagate.monitor.watch import Watch
from triagate.review import Ledger
from triagate.serving import catalogue, replicas
from triagate.serving.catalogue import Catalogue, Versions
from triagate.serving.crew import Crew
from triagate.serving.pool import Pool
from triagate.serving.settings import Settings
from triagate.serving.shelf import Shelf
from triagate.store.background import POLL_SECONDS, running, surviving

log = logging.getLogger(__name__)

_RETRY_SECONDS = 10


class Lineup:
    def __init__(
        self,
        given: Mapping[str, Bundle],
        settings: Settings,
        ledger: Ledger,
        pool: Pool,
        watch: Watch,
    ) -> None:
        self.given = {name: bundle.version for name, bundle in given.items()}
        self.bundles: dict[str, Bundle] = {}
        self.behind: set[str] = set()  # models whose right version is not loaded here
        self.shelf = Shelf(ledger.blobs, settings.state, given.values())
        self.replicas = replicas.Replicas(ledger.store)
        self.catalogue = Catalogue()  # as last read
        self._given_bundles, self._settings = given, settings
        self._ledger, self._pool, self._watch = ledger, pool, watch
        self._standby: Crew | None = None
        self._retry_at = 0.0
        self._awaited_until = 0.0  # by the others, who promote and roll back without it after that

    @property
    def unserved(self) -> Collection[str]:
        """The models for which this replica has, or may have, the wrong version."""
        return self.behind if time.time() < self._awaited_until else {*self.behind, *self.bundles}

    def choose(self, model: str | None) -> Bundle:
        # The one model of a command line stays the default when others join it.
        if model is None and len(names := self.given or self.bundles) == 1:
            model = next(iter(names))
        if model in self.bundles:
            return self.bundles[model]
        if model in self.behind:
            raise not_loaded()
        served = ", ".join(self.bundles) or "none"
        if model is None and self.bundles:
            raise BadRequest(f"Add ?model= with one of: {served}.", "model_required")
        raise NotFound(f"No such model. This service has: {served}.", "unknown_model")

    async def start(self, check: Callable[[Mapping[str, Bundle]], None]) -> None:
        """The command line counts only once its bundles have loaded, and passed `check`."""
        store, alone = self._ledger.store, not self._settings.redis_url
        known = await catalogue.read(store)
        news = [
            bundle
            for name, bundle in self._given_bundles.items()
            if name not in known.models or bundle.version not in known.models[name].versions
        ]
        known.offer(self.given, alone)
        storing = asyncio.gather(*map(self.shelf.put, news))
        try:
            self._standby = await self._first_crew(known.wanted(self.given))
            await storing
        finally:
            storing.cancel()
        if not self.behind:
            check(self._standby.bundles)
            if not alone:
                await self._refuse_unfit(self._standby)
        await catalogue.update(store, lambda latest: latest.offer(self.given, alone))
        await self._take_over(self._standby)
        await self._check_in()

    async def run(self) -> None:
        async with running(self._stay_in_touch()):
            while True:
                with surviving("models"):
                    before = replace(self.replicas.own)
                    await self._follow()
                    if self.replicas.own != before:
                        await self.replicas.tell()
                await asyncio.sleep(POLL_SECONDS)

    async def close(self) -> None:
        await self._stand_down()
        await self.replicas.leave()

    async def _stay_in_touch(self) -> None:
        """As a steady write, this also finds a full store when no case comes."""
        while True:
            await asyncio.sleep(POLL_SECONDS)
            if self._awaited_until - time.time() < replicas.GONE_SECONDS - replicas.BEAT_SECONDS:
                with surviving("replicas"):
                    await self._check_in()

    async def _check_in(self) -> None:
        """While it was loading, frozen or cut off, a change may not have waited for this one."""
        own, until = self.replicas.own, await self.replicas.tell()
        if time.time() >= self._awaited_until:
            self.catalogue = await catalogue.read(self._ledger.store)
            self.behind = _differing(self.catalogue.wanted(self.given), own.serving)
            if (proposal := self.catalogue.proposed) and own.voted_on != proposal.id:
                return  # the votes may have been counted already
        self._awaited_until = until

    async def _refuse_unfit(self, crew: Crew) -> None:
        """A rolling update must not replace a working model on every other replica."""
        models = (await catalogue.read(self._ledger.store)).models
        others = {name for each in await self.replicas.present() for name in each.serving}
        for name, version in crew.versions.items():
            replaces = name in others and models[name].serving != version
            if replaces and (reason := objection(crew, name)):
                raise SetupError(f"Other replicas serve {name}, and keep their version. {reason}")

    async def _first_crew(self, wanted: Versions) -> Crew:
        crew = Crew(self._given_bundles.values(), self._settings.device, self._settings.workers)
        if wanted != self.given:
            try:
                return await self._hire(wanted)
            except SetupError as error:  # it starts all the same, so that an admin can roll back
                self._fail(wanted, self.given, error)
        return await crew.start(lazily=True)

    async def _follow(self) -> None:
        """One step. Loading takes a while, so only the next step, on a new reading, switches."""
        self.catalogue = await catalogue.read(self._ledger.store)
        own, edition = self.replicas.own, self.catalogue.edition
        wanted, proposal = self.catalogue.wanted(self.given), self.catalogue.proposed
        if self._standby and self._standby.versions == wanted:
            await self._take_over(self._standby)
            if self.catalogue.edition != edition:  # `_check_in` has read a later one
                return
        if own.serving == wanted:
            own.edition, own.fault, self.behind, self._retry_at = edition, None, set(), 0.0
        if proposal:
            if own.voted_on != proposal.id:
                own.objection = await self._objection(wanted, proposal.model)
                own.voted_on = proposal.id
        elif own.serving == wanted:
            await self._stand_down()
        elif own.edition != edition or time.monotonic() > self._retry_at:
            try:
                await self._stand_by(wanted)
            except SetupError as error:
                own.edition = edition
                self._fail(wanted, own.serving, error)

    async def _objection(self, wanted: Versions, model: ModelId) -> str | None:
        if (versions := wanted | {model.name: model.version}) == self.replicas.own.serving:
            return None
        try:
            return objection(await self._stand_by(versions), model.name)
        except (SetupError, Unavailable) as error:  # with no vote, the change would wait for ever
            return str(error)

    def _fail(self, wanted: Versions, serving: Versions, error: SetupError) -> None:
        log.error("This replica cannot load the promoted models, and is not ready: %s", error)
        self.behind = _differing(wanted, serving)
        self.replicas.own.fault, self._retry_at = str(error), time.monotonic() + _RETRY_SECONDS

    async def _hire(self, versions: Versions) -> Crew:
        bundles = [await self.shelf.get(version) for version in versions.values()]
        return await Crew(bundles, self._settings.device, self._settings.workers).start()

    async def _stand_by(self, versions: Versions) -> Crew:
        await self._stand_down()
        self._standby = await self._hire(versions)
        return self._standby

    async def _stand_down(self) -> None:
        if crew := self._standby:
            self._standby = None
            await crew.dismiss()

    async def _take_over(self, crew: Crew) -> None:
        for name, bundle in crew.bundles.items():
            await self._ledger.register(ModelId(name, bundle.version), bundle.manifest.spec)
            if bundle.version != self.replicas.own.serving.get(name):
                facts = {"model": name, "version": bundle.version}
                log.info("A model begins to serve.", extra={"facts": facts})
        await self._watch.follow(crew.bundles)
        # Nothing is awaited from here on, so no case meets one version's orders and another's crew.
        self._pool.employ(crew)
        self.bundles, self.replicas.own.serving, self._standby = crew.bundles, crew.versions, None


def _differing(one: Versions, other: Versions) -> set[str]:
    return {name for name, _ in one.items() ^ other.items()}


def objection(crew: Crew, model: str) -> str | None:
    fault = crew.models[model].fault
    return fault and f"It would review every case, because {fault}."


def not_loaded() -> Unavailable:
    message = "This replica may lack the promoted version of a model. If that lasts, see its log."
    return Unavailable(message, "model_not_loaded")
