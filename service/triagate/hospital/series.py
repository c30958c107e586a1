"""Putting a series together from instances that come one by one.

Nothing marks a series complete, so it becomes a case after a quiet time. Its slices are held a
while longer, and a late one makes a new case of them all. After that, a straggler is refused:
part of a series is never knowingly decided as if it were the whole. Slices that come again make
no case, or a PACS that forwards a study whenever it changes would loop on our own reports.
"""

import asyncio
import time
from typing import TYPE_CHECKING

from msgspec import Struct, json
from msgspec.structs import replace

from triagate.cases import Entry, Submission
from triagate.errors import BadInput, TooLarge, TriagateError
from triagate.hospital.instances import Instance, priority
from triagate.hospital.sources import Sources
from triagate.inputs.dicom.file import read_header
from triagate.serving.archive import zip_series
from triagate.serving.intake import digest_of
from triagate.serving.service import Service
from triagate.store import Agenda, Change, Item, Write

if TYPE_CHECKING:
    from pydicom import Dataset


class Series(Struct, frozen=True):
    caller: str
    model: str
    case_id: str = ""
    arriving: bool = False  # its case is announced, and not yet submitted
    size: int = 0
    too_large: bool = False
    cut_off: bool = False  # its sender was, and no slice has come since
    failed: bool = False  # its case did, here, for want of slices
    earlier: str | None = None  # the case before this one
    missing: list[str] = []  # slices that belong to it, and were refused or are no longer held
    litter: list[str] = []  # blobs to delete


class Slice(Struct, frozen=True):
    digest: str
    syntax: str
    blob: str = ""  # none once it is released
    size: int = 0


def _slice_key(series_id: str, name: str) -> str:
    return f"slice:{series_id}:{name}"


def _index(series_id: str) -> str:
    """Of the slices that are held."""
    return f"slices:{series_id}"


class Assembly:
    def __init__(self, service: Service, sources: Sources) -> None:
        self._service, self._sources = service, sources
        self._ledger, self._store = service.ledger, service.ledger.store
        self._settings = service.site.dicom
        self._agenda = Agenda(self._store, "series", Series)
        self._refused: dict[str, set[str]] = {}  # by series; the store could not be told

    async def add(self, caller: str, model: str, instance: Instance) -> str:
        """Returns, once the slice is on disk, the id that its case has or will have."""
        series_id = self._series_id(caller, model, instance.header)
        name = self._ledger.case_id(caller, f"slice\n{instance.header.SOPInstanceUID}")[:16]
        try:
            return await self._add(series_id, Series(caller, model), name, instance)
        except Exception as error:
            if not isinstance(error, TooLarge):
                self._refused.setdefault(series_id, set()).add(name)
            raise

    async def cut_off(self, caller: str, model: str, header: Dataset) -> None:
        """The transfer broke off after this slice."""
        series_id = self._series_id(caller, model, header)
        while (item := await self._agenda.find(series_id)) and item.value.arriving:
            series = replace(item.value, cut_off=True)
            if await self._store.commit(self._agenda.plan(item.id, item.version, series, item.due)):
                return

    def _series_id(self, caller: str, model: str, header: Dataset) -> str:
        # A salted hash: a UID identifies a patient to anyone with the PACS.
        uids = f"{header.StudyInstanceUID}\n{header.SeriesInstanceUID}"
        return self._ledger.case_id(caller, f"series\n{model}\n{uids}")

    async def _add(self, series_id: str, empty: Series, name: str, instance: Instance) -> str:
        blobs, settings, key = self._ledger.blobs, self._settings, _slice_key(series_id, name)
        new: Slice | None = None
        while True:
            item, record = await self._agenda.find(series_id), await self._store.get(key)
            series = before = item.value if item else empty
            old = json.decode(record.value, type=Slice) if record else None
            known = old is not None and await self._is_copy(instance, old, series)
            change, fits = Change([]), True
            if not (known and old and old.blob):
                if new is None:  # not before the store has answered, or an outage leaves copies
                    blob = await blobs.put(instance.content, key)
                    new = Slice(instance.digest, instance.syntax, blob, len(instance.content))
                size = series.size + new.size - (old.size if old else 0)
                if fits := size <= self._service.settings.max_upload_mib * 2**20:
                    litter = [*series.litter, old.blob] if old and old.blob else series.litter
                    missing = [each for each in series.missing if each != name]
                    series = replace(series, size=size, litter=litter, missing=missing)
                    write = Write(key, record.version if record else 0, json.encode(new).decode())
                    change = Change([write], put=[Entry(_index(series_id), name, 0)])
                else:
                    litter, missing = [*series.litter, new.blob], sorted({*series.missing, name})
                    series = replace(series, too_large=True, litter=litter, missing=missing)
            elif new:  # it came twice at once
                series = replace(series, litter=[*series.litter, new.blob])

            now, mended = time.time(), series.failed and not series.missing
            if (mended or not known) and not (before.arriving or before.too_large):
                case_id, earlier = self._ledger.case_id(series.caller, None), series.case_id or None
                series = replace(series, case_id=case_id, earlier=earlier, arriving=True)
                announced = Submission(case_id, series.caller, series.model, now)
                change += self._ledger.submissions.plan(case_id, 0, announced, None)
            due = now + max(settings.quiet_seconds, 0 if series.arriving else settings.late_seconds)
            series = replace(series, cut_off=False)
            change += self._agenda.plan(series_id, item.version if item else 0, series, due)
            if await self._store.commit(change):
                if not fits:
                    raise self._too_large()
                return series.case_id

    async def _is_copy(self, instance: Instance, old: Slice, series: Series) -> bool:
        """Another transfer syntax is no news, unless the first may be why the case failed."""
        return old.digest == instance.digest or (
            old.syntax != instance.syntax
            and not series.arriving
            and not await self._service.backlog.has_failed(series.case_id)
        )

    async def run(self) -> None:
        await self._agenda.work(self._tend, at_once=1)  # each takes a whole series into memory

    async def _tend(self, item: Item[Series]) -> None:
        # While we could not listen, silence said nothing of the sender.
        quiet = self._agenda.steady_since + self._settings.quiet_seconds
        if time.time() < quiet:
            await self._store.commit(self._agenda.plan(item.id, item.version, item.value, quiet))
            return
        if item.value.litter:
            await self._ledger.blobs.delete(*item.value.litter)
        series = replace(item.value, litter=[])
        index = _index(item.id)
        entries = await self._store.page(index, 0, await self._store.count(index) + 1)
        records = await self._store.get_many([_slice_key(item.id, name) for name, _ in entries])
        held = {
            name: (record.version, json.decode(record.value, type=Slice))
            for (name, _), record in zip(entries, records, strict=True)
            if record
        }
        # Any slice that arrives meanwhile moves the series' version on, and voids what follows.
        if series.arriving:
            await self._submit(item, series, {name: each for name, (_, each) in held.items()})
            return
        series = replace(
            series,
            size=0,
            too_large=False,
            missing=sorted({*series.missing, *held}),
            litter=[each.blob for _, each in held.values()],
        )
        writes = []
        for name, (version, each) in held.items():
            trace = json.encode(Slice(each.digest, each.syntax)).decode()
            writes.append(Write(_slice_key(item.id, name), version, trace))
        release = Change(writes, drop=[Entry(index, name, 0) for name in held])
        due = time.time() if held else None
        await self._store.commit(release + self._agenda.plan(item.id, item.version, series, due))

    async def _submit(self, item: Item[Series], series: Series, held: dict[str, Slice]) -> None:
        backlog = self._service.backlog
        announced = await self._ledger.submissions.find(series.case_id)
        assert announced, "it was announced in one change with the series"
        files = [await self._ledger.blobs.get(each.blob) for each in held.values()]
        headers = await asyncio.to_thread(lambda: [read_header(file) for file in files])
        missing = sorted({*series.missing, *self._refused.get(item.id, ())} - held.keys())
        fault: TriagateError | None = None
        if series.too_large:
            fault = self._too_large()
        elif missing or series.cut_off:
            message = "The series was cut off, or part of it came late. Send all of it again."
            fault = BadInput(message, "incomplete_series")
        else:
            content = await asyncio.to_thread(zip_series, files)
            digest = await digest_of(content)
            submission = replace(announced.value, digest=digest, priority=priority(headers))

        closed = replace(series, arriving=False, failed=bool(fault), missing=missing)
        due = time.time() + self._settings.late_seconds
        closing = self._agenda.plan(item.id, item.version, closed, due)

        async def commit(source: Change) -> bool:
            if fault:
                failing = backlog.failing(announced.value, announced.version, fault)
                return await self._store.commit(failing + closing + source)
            return await backlog.hold(submission, announced.version, content, closing + source)

        if await self._sources.keep(series.case_id, series.model, headers, series.earlier, commit):
            self._refused.pop(item.id, None)

    def _too_large(self) -> TooLarge:
        return TooLarge(f"A series may take {self._service.settings.max_upload_mib} MiB at most.")
