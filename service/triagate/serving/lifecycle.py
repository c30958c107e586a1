"""An admin's changes to the models. A version serves only once every replica has it ready."""

import asyncio
import secrets
import time
from collections.abc import Callable

from triagate.bundle import Bundle
from triagate.cases import ModelId
from triagate.errors import BadRequest, Conflict, NotFound, SetupError, TriagateError
from triagate.monitor.watch import Watch
from triagate.serving import catalogue
from triagate.serving.catalogue import Catalogue, Events, Proposal
from triagate.serving.crew import Crew
from triagate.serving.lineup import Lineup, objection
from triagate.serving.settings import Settings
from triagate.serving.site import Site, check_routes
from triagate.store import Store
from triagate.store.background import surviving

_UNPACKED = 4  # times the limit on an upload
_PROPOSAL_SECONDS = 15  # how long one outlives the replica that made it
_FOLLOW_SECONDS = 30
_LOOK_SECONDS = 0.1


class Lifecycle:
    def __init__(
        self, lineup: Lineup, store: Store, watch: Watch, settings: Settings, site: Site
    ) -> None:
        self._watch = watch
        self._lineup, self._store, self._settings, self._site = lineup, store, settings, site
        self._checking = asyncio.Lock()  # each check takes a model's memory

    async def load(self, content: bytes, actor: str) -> Bundle:
        shelf, limit = self._lineup.shelf, _UNPACKED * self._settings.max_upload_mib * 2**20
        async with self._checking:
            try:
                bundle = await shelf.unpack(content, limit)
                await self._check(bundle)
            except SetupError as error:
                raise _refused(str(error)) from None
        await shelf.put(bundle)
        model = ModelId(bundle.name, bundle.version)
        await catalogue.update(self._store, lambda latest: latest.add(model, actor))
        return bundle

    async def shadow(self, name: str, version: str | None, actor: str) -> None:
        if version:
            await self._fitting(ModelId(name, version))
        await catalogue.update(self._store, lambda latest: latest.shadow(name, version, actor))

    async def set_paused(self, name: str, paused: bool, actor: str) -> None:
        """Of the version that is to serve, whatever this replica has loaded.

        A pause also covers an older one that a replica serves while it loads that.
        """
        if not (version := (await catalogue.read(self._store)).model(name).serving):
            raise NotFound("This model is retired.", "unknown_model")
        if version != self._lineup.replicas.own.serving.get(name):
            await self._watch.begin(await self._lineup.shelf.get(version))
        replicas = await self._lineup.replicas.present() if paused else []
        for each in {version, *(replica.serving.get(name, version) for replica in replicas)}:
            await self._watch.set_paused(each, paused, actor)

    async def promote(self, model: ModelId, actor: str) -> bool:
        """Like the next two, it returns whether every replica has followed."""
        return await self._switch(model, lambda latest: latest.promote(model, actor))

    async def roll_back(self, name: str, actor: str) -> bool:
        model = (await catalogue.read(self._store)).before(name)
        return await self._switch(model, lambda latest: latest.roll_back(model, actor))

    async def retire(self, name: str, actor: str) -> bool:
        if name in self._lineup.given:
            raise Conflict("Take this model off the command line first.", "on_command_line")
        self._routable({key: each for key, each in self._lineup.bundles.items() if key != name})
        edition = await catalogue.update(self._store, lambda latest: latest.retire(name, actor))
        return await self._followed(edition)

    async def _check(self, bundle: Bundle) -> None:
        try:
            crew = await Crew([bundle], self._settings.device, 1).start()
            await crew.dismiss()
            if reason := objection(crew, bundle.name):
                raise SetupError(reason)
        except SetupError:
            known = (await catalogue.read(self._store)).models.get(bundle.name)
            if not known or bundle.version not in known.versions:
                await self._lineup.shelf.discard(bundle)
            raise

    async def _fitting(self, model: ModelId) -> Bundle:
        """Callers, and cases that are pending, count on what a name takes and gives."""
        (await catalogue.read(self._store)).model(model.name, model.version)
        try:
            bundle = await self._lineup.shelf.get(model.version)
        except SetupError as error:
            raise _refused(str(error)) from None
        old, new = self._lineup.bundles.get(model.name, bundle).manifest.spec, bundle.manifest.spec
        if (old.task, old.input.kind) != (new.task, new.input.kind):
            raise _refused("Its task or kind of input differs. Build it under another name.")
        return bundle

    def _routable(self, bundles: dict[str, Bundle]) -> None:
        try:
            check_routes(self._site, bundles)
        except SetupError as error:
            raise Conflict(
                f"DICOM would break after this change. {error}", "dicom_routes"
            ) from None

    async def _switch(self, model: ModelId, change: Callable[[Catalogue], Events]) -> bool:
        self._routable(self._lineup.bundles | {model.name: await self._fitting(model)})
        proposal_id = secrets.token_hex(8)

        def propose(latest: Catalogue) -> Events:
            if (open_one := latest.proposed) and open_one.id != proposal_id:
                raise Conflict("Another version is being loaded. Try again.", "change_in_progress")
            if not open_one or open_one.until < time.time() + _PROPOSAL_SECONDS / 2:
                latest.proposal = Proposal(proposal_id, model, time.time() + _PROPOSAL_SECONDS)
            return []

        def withdraw(latest: Catalogue) -> Events:
            if latest.proposal and latest.proposal.id == proposal_id:
                latest.proposal = None
            return []

        try:
            while True:
                await catalogue.update(self._store, propose)
                if await self._agreed(proposal_id):
                    break
                await asyncio.sleep(_LOOK_SECONDS)
            edition = await catalogue.update(self._store, lambda new: withdraw(new) + change(new))
        except TriagateError:
            with surviving("models"):
                await catalogue.update(self._store, withdraw)
            raise
        return await self._followed(edition)

    async def _agreed(self, proposal_id: str) -> bool:
        replicas = await self._lineup.replicas.present()
        voters = [replica for replica in replicas if replica.voted_on == proposal_id]
        for replica in voters:
            if replica.objection:
                raise _refused(f"On the replica {replica.id}: {replica.objection}")
        return len(voters) == len(replicas)

    async def _followed(self, edition: int) -> bool:
        deadline = time.monotonic() + _FOLLOW_SECONDS
        while time.monotonic() < deadline:
            await asyncio.sleep(_LOOK_SECONDS)
            with surviving("models"):  # the change is made, so an error would mislead
                replicas = await self._lineup.replicas.present()
                if all(replica.edition >= edition for replica in replicas):
                    return not any(replica.fault for replica in replicas)
        return False


def _refused(reason: str) -> BadRequest:
    return BadRequest(f"The bundle is refused, and nothing has changed. {reason}", "bad_bundle")
