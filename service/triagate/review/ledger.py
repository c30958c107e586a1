"""Cases in the store: each step of one is saved with its index entries and its event."""

import hmac
import json
import os
import time
from base64 import b64decode, b64encode
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from msgspec.structs import replace

from triagate import cases
from triagate.cases import Case, ModelId, Step, Submission
from triagate.cases.indexes import filed
from triagate.cases.notes import entry, local_user
from triagate.cases.records import INPUT
from triagate.errors import NotFound, SetupError
from triagate.spec import Spec
from triagate.store import Agenda, Change, Store, Write, open_store
from triagate.store.health import unavailable
from triagate.store.identity import Identity, identify
from triagate.store.sweep import GRACE_SECONDS

FORMAT = 1
# A file this small is stored with its case: a blob would cost two more disk syncs.
_SMALL_FILE = 2**13
_IDS_AN_EVENT = 1000


def case_key(case_id: str) -> str:
    return f"case:{case_id}"


def file_key(case_id: str, name: str) -> str:
    return f"file:{case_id}:{name}"


class Ledger:
    def __init__(self, store: Store, identity: Identity) -> None:
        self.store = store
        self.blobs = store.blobs
        self.identity = identity
        self.submissions = Agenda(store, "submissions", Submission)
        self._salt = identity.salt.encode()
        self._specs: dict[ModelId, Spec] = {}

    def case_id(self, caller: str, idempotency_key: str | None) -> str:
        """A retry gets the id of its first try, so only one of them can ever be stored."""
        if idempotency_key is None:
            return os.urandom(16).hex()
        # Salted, since a key may well be an accession number.
        return hmac.digest(self._salt, f"{caller}\n{idempotency_key}".encode(), "sha256")[:16].hex()

    async def add(
        self, case: Case, files: Mapping[str, bytes], submitted_at: float | None = None
    ) -> Case | None:
        """Store a new case with its files. None if a case with this id exists."""
        event = cases.opened(case)
        if submitted_at is not None:
            event["submitted_at"] = submitted_at
        if files or case.goes_to_reader:
            return await self._save(case, [event], files, None, 0)
        # Most cases come this way, where microseconds count.
        change = Change([Write(case_key(case.id), 0, _text(case))], (), (), [_text(event)])
        return case if await self.store.commit(change) else None

    async def file(self, case: Case, name: str) -> bytes:
        if name == INPUT and case.images_removed_at:
            raise _removed()
        if name not in case.files:
            raise NotFound("This case has no such file.", "unknown_file")
        if blob := case.files[name]:
            return await self.blobs.get(blob)
        if (record := await self.store.get(file_key(case.id, name))) is None:
            raise _removed()
        return b64decode(record.value)

    async def find(self, case_id: str) -> Case | None:
        record = await self.store.get(case_key(case_id))
        return cases.decode(record.value) if record else None

    async def get(self, case_id: str) -> Case:
        if case := await self.find(case_id):
            return case
        raise no_such_case()

    async def advance(
        self,
        case_id: str,
        transition: Callable[[Case], Step | None],
        files: Mapping[str, bytes] | None = None,
    ) -> Case:
        """Apply `transition` to the latest state of a case, again if another writer came first."""
        while record := await self.store.get(case_key(case_id)):
            case = cases.decode(record.value)
            if (step := transition(case)) is None:
                return case
            if saved := await self._save(*step, files or {}, case, record.version):
                return saved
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

    async def note_command(self, action: str, **facts: object) -> None:
        """Put what a command is about to read in the audit trail."""
        await self.store.commit(Change([], events=[entry(local_user(), action, **facts)]))

    async def note_reading(self, action: str, model: str, case_ids: Sequence[str]) -> None:
        for start in range(0, len(case_ids), _IDS_AN_EVENT):
            part = case_ids[start : start + _IDS_AN_EVENT]
            await self.note_command(action, model=model, case_ids=part)

    async def _save(
        self,
        case: Case,
        events: list[cases.Event],
        files: Mapping[str, bytes],
        before: Case | None,
        version: int,
    ) -> Case | None:
        # A drawn mask is named after its content, so one that the case has is not stored again.
        files = {name: content for name, content in files.items() if name not in case.files}
        writes, blobs, began = [], {}, time.time()
        for name, content in files.items():
            if len(content) > _SMALL_FILE:
                # Before the case, so that no stored case is ever without its files.
                blobs[name] = await self.blobs.put(content, case_key(case.id))
            else:
                writes.append(Write(file_key(case.id, name), 0, b64encode(content).decode()))
        if blobs and time.time() - began > GRACE_SECONDS / 2:
            raise unavailable("blob store")  # the sweep may take them before they are named
        if files:
            case = replace(case, files=case.files | {name: blobs.get(name) for name in files})
        change = Change(
            writes=[*writes, Write(case_key(case.id), version, _text(case))],
            drop=cases.entries(before) if before else (),
            put=cases.entries(case) + filed(case),
            events=list(map(_text, events)),
        )
        # If this raises, the change may have been applied, so the blobs are left to the sweep.
        if await self.store.commit(change):
            return case
        if blobs:
            await self.blobs.delete(*blobs.values())
        return None


def _text(value: Case | cases.Event) -> str:
    return cases.encode(value).decode()


@asynccontextmanager
async def open_ledger(
    state: Path, redis_url: str | None, blobs: str | None = None, create: bool = True
) -> AsyncIterator[Ledger]:
    """Without `create`, a store that was never served is refused."""
    if not create and not redis_url and not state.is_dir():
        raise SetupError(f"{state} does not exist. Give the service's --state.")
    store = await open_store(state, redis_url, blobs)
    try:
        yield Ledger(store, await identify(store, create))
    finally:
        await store.close()


def _removed() -> NotFound:
    return NotFound("This file is past its retention period, and is gone.", "input_removed", 410)


def no_such_case() -> NotFound:
    return NotFound("There is no such case.", "unknown_case")
