"""A received DICOM instance: whether it is for a model, and for which."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from triagate.cases import ROUTINE, Priority
from triagate.cases.digest import input_digest
from triagate.errors import BadInput
from triagate.inputs.dicom import file
from triagate.serving.site import Route

if TYPE_CHECKING:
    from pydicom import Dataset

MANUFACTURER = "Triagate"
_UIDS = ("SOPClassUID", "SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID")
# Pictures, but not of a patient's anatomy as a model was trained on it.
_OTHER_MODALITIES = {"SEG", "RTDOSE", "DOC", "KO", "PR", "SR"}
_INTENT = "PresentationIntentType"


@dataclass(frozen=True)
class Instance:
    content: bytes
    digest: str
    header: Dataset

    @property
    def is_image(self) -> bool:
        """Not a report, a localiser or a dose screen, and not our own output come back."""
        return (
            file.is_image(self.header, if_unknown=False)
            and not _OTHER_MODALITIES.intersection(self.values("Modality"))
            and not file.is_localiser(self.header)
            and self.values("Manufacturer") != [MANUFACTURER.upper()]
        )

    @property
    def is_raw(self) -> bool:
        """The detector's unprocessed twin of a radiograph or mammogram."""
        return "FOR PROCESSING" in self.values(_INTENT)

    @property
    def syntax(self) -> str:
        """Its standard name. It is stored, and a damaged file could have any text in the tag."""
        return getattr(self.header.file_meta.TransferSyntaxUID, "keyword", "") or "unknown"

    @property
    def has_frames(self) -> bool:
        return any(count.isdigit() and int(count) > 1 for count in self.values("NumberOfFrames"))

    def values(self, keyword: str) -> list[str]:
        return file.words(self.header, keyword)

    def models(self, routes: Sequence[Route], caller: str) -> list[str]:
        """Every model with a route that matches, once."""
        return list(dict.fromkeys(route.model for route in routes if self._fits(route, caller)))

    def _fits(self, route: Route, caller: str) -> bool:
        if self.is_raw and _INTENT not in route.match:
            return False
        return (not route.callers or caller in route.callers) and all(
            any(
                fnmatchcase(value, pattern.strip().upper().replace("[", "[[]"))
                for value in self.values(keyword)
                for pattern in patterns
            )
            for keyword, patterns in route.match.items()
        )


def priority(headers: Sequence[Dataset]) -> Priority:
    """The highest that any of a case's images was ordered with."""
    asked = set()
    for header in headers:
        with suppress(Exception):  # a damaged order must not cost the image
            for tags in (header, *(header.get("RequestAttributesSequence") or ())):
                asked.add(file.text(tags, "RequestedProcedurePriority").upper())
    if "STAT" in asked:
        return Priority("emergency")
    return Priority("urgent") if "HIGH" in asked else ROUTINE


def read_instance(content: bytes) -> Instance:
    if not file.recognises(content):
        raise BadInput("This is not a DICOM file.")
    instance = Instance(content, input_digest(content), file.read_header(content))
    for keyword in _UIDS:
        uid, *more = instance.values(keyword)
        if more or not uid:
            raise BadInput(f"The DICOM instance needs exactly one {keyword}.")
    return instance
