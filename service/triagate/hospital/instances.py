"""A received DICOM instance: whether it is for a model, and for which."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from triagate.cases import ROUTINE, Priority
from triagate.errors import BadInput
from triagate.inputs.dicom import file
from triagate.serving.site import Route

if TYPE_CHECKING:
    from pydicom import Dataset

MANUFACTURER = "Triagate"
_UIDS = ("SOPClassUID", "SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID")
# Pictures, but not of a patient's anatomy as a model was trained on it.
_OTHER_MODALITIES = {"SEG", "RTDOSE", "DOC", "KO", "PR", "SR"}
_OTHER_TYPES = {"LOCALIZER", "SCOUT", "SCREEN SAVE", "DOSE_INFO", "DOSE REPORT", "CT_SOM5 PROT"}


@dataclass(frozen=True)
class Instance:
    content: bytes
    digest: str
    header: "Dataset"

    @property
    def is_image(self) -> bool:
        """Not a report, a localiser or a dose screen, and not our own output come back."""
        return (
            # By its class too: an image that was cut short must fail, and not be passed over.
            (
                "Rows" in self.header
                or "Image Storage" in getattr(self.header.SOPClassUID, "name", "")
            )
            and not _OTHER_MODALITIES.intersection(self.values("Modality"))
            and not _OTHER_TYPES.intersection(self.values("ImageType"))
            and self.values("Manufacturer") != [MANUFACTURER.upper()]
        )

    @property
    def has_frames(self) -> bool:
        return any(count.isdigit() and int(count) > 1 for count in self.values("NumberOfFrames"))

    def values(self, keyword: str) -> list[str]:
        """In capitals. A tag that is absent, empty or unreadable has one empty value."""
        try:
            element = self.header[keyword]
            values = element.value if element.VM > 1 else [element.value] * element.VM
        except Exception:  # pydicom parses a value when it is first asked for
            values = []
        return [str(value).strip().upper() for value in values] or [""]

    def models(self, routes: Sequence[Route], caller: str) -> list[str]:
        """Every model with a route that matches, once."""
        return list(dict.fromkeys(route.model for route in routes if self._fits(route, caller)))

    def _fits(self, route: Route, caller: str) -> bool:
        return (not route.callers or caller in route.callers) and all(
            any(
                fnmatchcase(value, pattern.strip().upper().replace("[", "[[]"))
                for value in self.values(keyword)
                for pattern in patterns
            )
            for keyword, patterns in route.match.items()
        )


def read_header(content: bytes) -> "Dataset":
    if not file.recognises(content):
        raise BadInput("This is not a DICOM file.")
    dataset, _ = file.read(content)
    for keyword in file.PIXEL_KEYWORDS:
        dataset.pop(keyword, None)
    return dataset


def priority(headers: Sequence["Dataset"]) -> Priority:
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
    instance = Instance(content, hashlib.sha256(content).hexdigest(), read_header(content))
    for keyword in _UIDS:
        if not instance.values(keyword)[0]:
            raise BadInput(f"The DICOM instance has no {keyword}.")
    return instance
