"""Cases in the store: each step of one is saved with its index entries and its event."""

import hmac
import json
import secrets
from base64 import b64decode, b64encode
from collections.abc import Callable
from typing import Self

from msgspec.structs import replace

from triagate import cases
from triagate.cases import Case, ModelId, Step
from triagate.errors import NotFound, SetupError
from triagate.spec import Spec
from triagate.store import Blobs, Change, Store, Write

FORMAT = 1
# An input this small is stored with its case: a file would cost two more disk syncs.
_SMALL_INPUT = 2**13


class Ledger:
    def __init__(self, store: Store, blobs: Blobs, salt: bytes) -> None:
        self.store = store
        self._blobs = blobs
        self._salt = salt
        self._specs: dict[ModelId, Spec] = {}

    @classmethod
    async def open(cls, store: Store, blobs: Blobs) -> Self:
        first = json.dumps({"format": FORMAT, "salt": secrets.token_hex(32)})
        while (record := await store.get("store")) is None:
            await store.commit(Change([Write("store", 0, first)]))
        settings = json.loads(record.value)
        if settings["format"] > FORMAT:
            raise SetupError("These cases were stored by a newer Triagate. Upgrade to open them.")
        return cls(store, blobs, settings["salt"].encode())

    def case_id(self, caller: str, idempotency_key: str | None) -> str:
        """A retry gets the id of its first try, so only one of them can ever be stored."""
        if idempotency_key is None:
            return secrets.token_hex(16)
        # Salted, since a key may well be an accession number.
        return hmac.digest(self._salt, f"{caller}\n{idempotency_key}".encode(), "sha256")[:16].hex()

    async def add(self, case: Case, kept: bytes | None) -> bool:
        """Store a new case, and the input for its reader. False if a case with this id exists."""
        if kept and len(kept) > _SMALL_INPUT:
            # Before the case, so that no queued case is ever without its input.
            case = replace(case, blob=await self._blobs.put(kept))
        change = _change(case, cases.opened(case), None, 0)
        if kept and not case.blob:
            change.writes = [*change.writes, Write(f"input:{case.id}", 0, b64encode(kept).decode())]
        added = await self.store.commit(change)
        if case.blob and not added:
            await self._blobs.delete(case.blob)
        return added

    async def input(self, case: Case) -> bytes:
        if case.blob:
            return await self._blobs.get(case.blob)
        if record := await self.store.get(f"input:{case.id}"):
            return b64decode(record.value)
        raise NotFound("Inputs are kept only for cases that go to a reader.", "input_not_kept")

    async def find(self, case_id: str) -> Case | None:
        record = await self.store.get(f"case:{case_id}")
        return cases.decode(record.value) if record else None

    async def get(self, case_id: str) -> Case:
        if case := await self.find(case_id):
            return case
        raise no_such_case()

    async def advance(self, case_id: str, transition: Callable[[Case], Step | None]) -> Case:
        """Apply `transition` to the latest state of a case, again if another writer came first."""
        while record := await self.store.get(f"case:{case_id}"):
            case = cases.decode(record.value)
            if (step := transition(case)) is None:
                return case
            if await self.store.commit(_change(*step, case, record.version)):
                return step[0]
        raise no_such_case()

    async def register(self, model: ModelId, spec: Spec) -> None:
        """Keep a model's settings, so that its cases can be reviewed after it is retired."""
        value = json.dumps({"format": FORMAT, "spec": spec.model_dump(mode="json")})
        await self.store.commit(Change([Write(f"model:{model.version}", 0, value)]))

    async def spec(self, model: ModelId) -> Spec:
        if model not in self._specs:
            record = await self.store.get(f"model:{model.version}")
            assert record, "a model is registered before it is served"
            self._specs[model] = Spec.model_validate(json.loads(record.value)["spec"])
        return self._specs[model]


def no_such_case() -> NotFound:
    return NotFound("There is no such case.", "unknown_case")


def _change(case: Case, event: cases.Event, before: Case | None, version: int) -> Change:
    return Change(
        writes=[Write(f"case:{case.id}", version, cases.encode(case).decode())],
        drop=cases.entries(before) if before else (),
        put=cases.entries(case),
        events=[cases.encode(event).decode()],
    )
