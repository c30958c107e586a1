"""Putting a series together from instances that come one by one.

Nothing marks a series complete, so it becomes a case after a quiet time. Its slices are held a
while longer, and a late one makes a new case of them all. After that, a straggler is refused:
part of a series is never knowingly decided as if it were the whole.
"""

import asyncio
import time

from msgspec import Struct, json
from msgspec.structs import replace

from triagate.cases import Entry, Submission
from triagate.errors import BadInput, TooLarge, TriagateError
from triagate.hospital.instances import Instance, priority, read_header
from triagate.hospital.sources import Sources
from triagate.serving.archive import zip_series
from triagate.serving.intake import digest_of
from triagate.serving.service import Service
from triagate.store import Agenda, Change, Item, Write


class Series(Struct, frozen=True):
    caller: str
    model: str
    case_id: str = ""
    arriving: bool = False  # its case is announced, and not yet submitted
    size: int = 0
    too_large: bool = False
    submitted: str | None = None  # the latest case that was
    released: list[str] = []  # slices that belong to it, and are no longer held
    litter: list[str] = []  # blobs to delete


class Slice(Struct, frozen=True):
    digest: str
    blob: str
    size: int


class Assembly:
    def __init__(self, service: Service, sources: Sources) -> None:
        self._service, self._sources = service, sources
        self._ledger, self._store = service.ledger, service.ledger.store
        self._settings = service.site.dicom
        self._agenda = Agenda(self._store, "series", Series)

    async def add(self, caller: str, model: str, instance: Instance) -> str:
        """Returns, once the slice is on disk, the id that its case will have."""
        header, ledger = instance.header, self._ledger
        # Salted hashes: a UID identifies a patient to anyone with the PACS.
        uids = f"{header.StudyInstanceUID}\n{header.SeriesInstanceUID}"
        series_id = ledger.case_id(caller, f"series\n{model}\n{uids}")
        name = ledger.case_id(caller, f"slice\n{header.SOPInstanceUID}")[:16]
        key = f"slice:{series_id}:{name}"
        new: Slice | None = None
        while True:
            item, record = await self._agenda.find(series_id), await self._store.get(key)
            series = item.value if item else Series(caller, model)
            old = json.decode(record.value, type=Slice) if record else None
            if item and old and old.digest == instance.digest:
                if new:
                    await ledger.blobs.delete(new.blob)
                return series.case_id
            if new is None:  # not before the store has answered, or an outage would leave copies
                blob = await ledger.blobs.put(instance.content)
                new = Slice(instance.digest, blob, len(instance.content))

            change, now = Change([]), time.time()
            if not series.arriving:
                series = replace(series, case_id=ledger.case_id(caller, None), arriving=True)
                announced = Submission(series.case_id, caller, model, now)
                change = ledger.submissions.plan(series.case_id, 0, announced, None)
            size = series.size + new.size - (old.size if old else 0)
            fits = size <= self._service.settings.max_upload_mib * 2**20
            if fits:
                litter = [*series.litter, old.blob] if old else series.litter
                series = replace(series, size=size, litter=litter)
                write = Write(key, record.version if record else 0, json.encode(new).decode())
                change += Change([write], put=[Entry(f"slices:{series_id}", name, 0)])
            else:
                series = replace(series, too_large=True, litter=[*series.litter, new.blob])
            due = now + self._settings.quiet_seconds
            change += self._agenda.plan(series_id, item.version if item else 0, series, due)
            if await self._store.commit(change):
                if not fits:
                    raise self._too_large()
                return series.case_id

    async def run(self) -> None:
        await self._agenda.work(self._tend, at_once=1)  # each takes a whole series into memory

    async def _tend(self, item: Item[Series]) -> None:
        for blob in item.value.litter:
            await self._ledger.blobs.delete(blob)
        series = replace(item.value, litter=[])
        index, held = f"slices:{item.id}", {}
        for name, _ in await self._store.page(index, 0, await self._store.count(index) + 1):
            if record := await self._store.get(f"slice:{item.id}:{name}"):
                held[name] = record.version, json.decode(record.value, type=Slice)
        # Any slice that arrives meanwhile moves the series' version on, and voids what follows.
        if series.arriving:
            await self._submit(item, series, {name: each for name, (_, each) in held.items()})
            return
        series = replace(
            series,
            size=0,
            too_large=False,
            released=sorted({*series.released, *held}),
            litter=[each.blob for _, each in held.values()],
        )
        release = Change(
            [
                Write(f"slice:{item.id}:{name}", version, None)
                for name, (version, _) in held.items()
            ],
            drop=[Entry(index, name, 0) for name in held],
        )
        due = time.time() if held else None
        await self._store.commit(release + self._agenda.plan(item.id, item.version, series, due))

    async def _submit(self, item: Item[Series], series: Series, held: dict[str, Slice]) -> None:
        backlog = self._service.backlog
        announced = await self._ledger.submissions.find(series.case_id)
        assert announced, "it was announced in one change with the series"
        files = [await self._ledger.blobs.get(each.blob) for each in held.values()]
        headers = await asyncio.to_thread(lambda: [read_header(file) for file in files])
        fault: TriagateError | None = None
        if series.too_large:
            fault = self._too_large()
        elif not held.keys() >= set(series.released):
            message = "Slices came long after the rest of their series. Send all of it again."
            fault = BadInput(message, "incomplete_series")
        else:
            content = await asyncio.to_thread(zip_series, files)
            digest = await digest_of(content)
            submission = replace(announced.value, digest=digest, priority=priority(headers))

        submitted = series.submitted if fault else series.case_id
        closed = replace(series, arriving=False, submitted=submitted)
        due = time.time() + self._settings.late_seconds
        closing = self._agenda.plan(item.id, item.version, closed, due)

        async def commit(source: Change) -> bool:
            if fault:
                failing = backlog.failing(announced.value, announced.version, fault)
                return await self._store.commit(failing + closing + source)
            return await backlog.hold(submission, announced.version, content, closing + source)

        await self._sources.keep(series.case_id, series.model, headers, series.submitted, commit)

    def _too_large(self) -> TooLarge:
        return TooLarge(f"A series may take {self._service.settings.max_upload_mib} MiB at most.")
