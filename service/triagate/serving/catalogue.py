"""Which version of each model is to serve. It is one record, which every replica follows."""

import time
from collections.abc import Callable, Mapping

from msgspec import Struct, json

from triagate.audit import entry
from triagate.cases import ModelId
from triagate.errors import Conflict, NotFound, SetupError
from triagate.store import Change, Store, Write

FORMAT = 1
COMMAND_LINE = "(command line)"  # as an actor; no key can have this name
_KEY = "catalogue"

Versions = dict[str, str]  # by model name
Events = list[str]


class Version(Struct):
    loaded_at: float
    loaded_by: str
    has_served: bool = False


class Model(Struct):
    versions: dict[str, Version] = {}
    serving: str | None = None
    earlier: list[str] = []  # what rollbacks return to, from the end
    shadow: str | None = None
    given: str | None = None  # by the latest command line that named this model
    everywhere: bool = False  # an admin chose it, so even replicas that do not name it serve it


class Proposal(Struct, frozen=True):
    """A version that replicas are to get ready, and not yet serve."""

    id: str
    model: ModelId
    until: float


class Catalogue(Struct):
    """Each change returns its events for the audit trail."""

    format: int = FORMAT
    edition: int = 0  # it rises at each change
    models: dict[str, Model] = {}
    proposal: Proposal | None = None

    @property
    def proposed(self) -> Proposal | None:
        return self.proposal if self.proposal and time.time() < self.proposal.until else None

    def wanted(self, given: Mapping[str, object]) -> Versions:
        """For a replica with these models on its command line."""
        return {
            name: model.serving
            for name, model in self.models.items()
            if model.serving and (model.everywhere or name in given or not given)
        }

    def model(self, name: str, version: str | None = None) -> Model:
        if name not in self.models:
            raise NotFound("No model of this name has been loaded.", "unknown_model")
        if version is not None and version not in (known := self.models[name].versions):
            raise NotFound(f"The versions of {name} are: {', '.join(known)}.", "unknown_version")
        return self.models[name]

    def add(self, bundle: ModelId, actor: str) -> Events:
        versions = self.models.setdefault(bundle.name, Model()).versions
        if bundle.version in versions:
            return []
        versions[bundle.version] = Version(time.time(), actor)
        return [entry(actor, "model.loaded", model=bundle)]

    def offer(self, given: Versions, alone: bool) -> Events:
        """A command line. Its bundle serves if it is news, and never undoes a later choice.

        Among replicas, a version that has served before may be a straggler's. A service that is
        `alone` has none, so there any change of the command line is meant.
        """
        events = []
        for name, version in given.items():
            events += self.add(bundle := ModelId(name, version), COMMAND_LINE)
            model = self.models[name]
            changed = alone and version != model.given
            if changed or not model.serving or not model.versions[version].has_served:
                events += self.promote(bundle, COMMAND_LINE)
            model.given = version
        return events

    def promote(self, bundle: ModelId, actor: str) -> Events:
        model = self.model(bundle.name, bundle.version)
        model.everywhere |= actor != COMMAND_LINE
        if model.serving == bundle.version:
            return []
        if model.serving:
            model.earlier.append(model.serving)
        return self._serve(bundle, actor, "model.promoted")

    def before(self, name: str) -> ModelId:
        if not (earlier := self.model(name).earlier):
            raise Conflict("No version of this model served before.", "nothing_to_roll_back_to")
        return ModelId(name, earlier[-1])

    def roll_back(self, bundle: ModelId, actor: str) -> Events:
        if self.before(bundle.name) != bundle:
            raise Conflict("The model was changed meanwhile. Look again.", "change_in_progress")
        self.models[bundle.name].earlier.pop()
        self.models[bundle.name].everywhere = True
        return self._serve(bundle, actor, "model.rolled_back")

    def shadow(self, name: str, version: str | None, actor: str) -> Events:
        model = self.model(name, version)
        if version and model.serving in (None, version):
            raise Conflict("A shadow needs another version that serves.", "nothing_to_shadow")
        if version == model.shadow:
            return []
        about, model.shadow = ModelId(name, version or model.shadow or ""), version
        return [entry(actor, "model.shadowed" if version else "model.unshadowed", model=about)]

    def retire(self, name: str, actor: str) -> Events:
        if not (version := (model := self.model(name)).serving):
            return []
        model.earlier.append(version)
        model.serving, model.shadow, model.everywhere = None, None, False
        return [entry(actor, "model.retired", model=ModelId(name, version))]

    def _serve(self, bundle: ModelId, actor: str, action: str) -> Events:
        model = self.models[bundle.name]
        replaced, model.serving = model.serving, bundle.version
        model.versions[bundle.version].has_served = True
        if model.shadow == bundle.version:
            model.shadow = None
        return [entry(actor, action, model=bundle, replaced=replaced)]


async def read(store: Store) -> Catalogue:
    return (await _read(store))[1]


async def _read(store: Store) -> tuple[int, Catalogue]:
    if (record := await store.get(_KEY)) is None:
        return 0, Catalogue()
    if (catalogue := json.decode(record.value, type=Catalogue)).format > FORMAT:
        raise SetupError("These models were stored by a newer Triagate. Upgrade to serve them.")
    return record.version, catalogue


async def update(store: Store, change: Callable[[Catalogue], Events]) -> int:
    """Returns the first edition that has the change."""
    while True:
        version, catalogue = await _read(store)
        before, events = json.encode(catalogue), change(catalogue)
        if json.encode(catalogue) == before:
            return catalogue.edition
        catalogue.edition += 1
        write = Write(_KEY, version, json.encode(catalogue).decode())
        if await store.commit(Change([write], events=events)):
            return catalogue.edition
