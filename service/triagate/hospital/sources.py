"""The few identifiers that put a result into its study.

They are kept apart from the case, in the blob store where deleting leaves no copy in a log, and
only until the PACS has the case's last word.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec import Struct, json
from msgspec.structs import replace

from triagate.errors import Overloaded
from triagate.serving.service import Service
from triagate.store import Agenda, Change, Item

if TYPE_CHECKING:
    from pydicom import Dataset

FORMAT = 1
PATIENT_AND_STUDY = (
    *("PatientName", "PatientID", "IssuerOfPatientID", "PatientBirthDate", "PatientSex"),
    *("StudyID", "StudyDate", "StudyTime", "AccessionNumber", "ReferringPhysicianName"),
)
_REFERENCE = ("StudyInstanceUID", "SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID", "Modality")
_GEOMETRY = (
    *("Rows", "Columns", "NumberOfFrames", "InstanceNumber", "ImageType", "PatientOrientation"),
    *("FrameOfReferenceUID", "ImagePositionPatient", "ImageOrientationPatient"),
    *("PixelSpacing", "SliceThickness", "SpacingBetweenSlices", "LossyImageCompression"),
)
_GROUPS = ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence")
_GROUP_GEOMETRY = ("PlanePositionSequence", "PlaneOrientationSequence", "PixelMeasuresSequence")


class Source(Struct):
    format: int
    patient_and_study: dict[str, str]
    images: list[str]  # as DICOM JSON


class Kept(Struct, frozen=True):
    blob: str
    replaces: str | None = None  # the earlier case of the same series or image
    replaces_edition: int | None = None  # its last report, once it may send no more
    sent: int = 0  # how many of the case's standings the PACS has
    spent: bool = False


class Sources:
    def __init__(self, service: Service) -> None:
        self._service, self._blobs = service, service.ledger.blobs
        self.kept = Agenda(service.ledger.store, "sources", Kept)

    async def keep(
        self,
        case_id: str,
        model: str,
        headers: Sequence[Dataset],
        replaces: str | None,
        commit: Callable[[Change], Awaitable[bool]],
    ) -> bool:
        """Keep a case's source if, and only if, `commit` succeeds."""
        if not self._service.site.dicom.pacs or not headers:
            return await commit(Change([]))
        geometry = self._service.intake.choose(model).manifest.spec.task == "segmentation"
        earlier = await self.kept.find(case_id)  # of a try that failed
        content = await asyncio.to_thread(_extract, headers, geometry)
        blob = await self._blobs.put(content, self.kept.key(case_id))
        version = earlier.version if earlier else 0
        try:
            committed = await commit(self.kept.plan(case_id, version, Kept(blob, replaces), None))
        except Overloaded:
            await self._blobs.delete(blob)
            raise
        if unused := (earlier and earlier.value.blob) if committed else blob:
            await self._blobs.delete(unused)
        return committed

    async def read(self, kept: Kept) -> Source:
        return json.decode(await self._blobs.get(kept.blob), type=Source)

    def retiring(self, item: Item[Kept], due: float | None) -> Change:
        return self.kept.plan(item.id, item.version, replace(item.value, spent=True), due)

    async def forget(self, item: Item[Kept]) -> bool:
        """In two steps, so that a crash between them leaves no identifier behind for good.

        False if the item had moved on.
        """
        store = self._service.ledger.store
        if not await store.commit(self.retiring(item, None)):
            return False
        await self._blobs.delete(item.value.blob)
        return await store.commit(self.kept.strike(item.id, item.version + 1))


def _extract(headers: Sequence[Dataset], geometry: bool) -> bytes:
    first = headers[0]
    patient_and_study = {key: _as_written(first, key) for key in PATIENT_AND_STUDY}
    images = []
    for header in headers:
        image = _only(header, _REFERENCE + _GEOMETRY if geometry else _REFERENCE)
        for groups in _GROUPS if geometry else ():
            if groups in header:
                setattr(
                    image, groups, [_only(each, _GROUP_GEOMETRY) for each in header[groups].value]
                )
        images.append(image.to_json(suppress_invalid_tags=True))
    return json.encode(Source(FORMAT, patient_and_study, images))


def _as_written(dataset: Dataset, keyword: str) -> str:
    """pydicom splits a value at each backslash."""
    from pydicom.multival import MultiValue

    value = dataset.get(keyword) or ""
    return "\\".join(map(str, value)) if isinstance(value, MultiValue) else str(value)


def _only(dataset: Dataset, keywords: Sequence[str]) -> Dataset:
    from pydicom import Dataset

    part = Dataset()
    for keyword in keywords:
        with suppress(KeyError, ValueError):  # absent, or not of its type
            part.add(dataset[keyword])
    return part
