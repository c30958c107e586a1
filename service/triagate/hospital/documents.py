"""What a report and a segmentation share: their place in the source study, and their UIDs."""

import logging
import uuid
import warnings
from importlib.metadata import version
from typing import Any, NamedTuple

from highdicom.sr.coding import CodedConcept
from pydicom import DataElement, Dataset, config
from pydicom.datadict import dictionary_VR

from triagate.cases import moment
from triagate.hospital.instances import MANUFACTURER
from triagate.hospital.sources import PATIENT_AND_STUDY, Source

# highdicom's warnings and log records quote identifiers.
warnings.filterwarnings("ignore", module=r"highdicom\b")
logging.getLogger("highdicom").addHandler(logging.NullHandler())

_NAMESPACE = uuid.UUID("0f0c5d0e-6f7b-4a55-9d0b-6b1f5a4c7e21")
_SCHEME = "99TRIAGATE"
EQUIPMENT: dict[str, Any] = {
    "manufacturer": MANUFACTURER,
    "software_versions": version("triagate"),
    "specific_character_set": "ISO_IR 192",
}


class Edition(NamedTuple):
    """One report of a case: its standing's place from 1, or 0 for a failure."""

    case_id: str
    number: int

    @property
    def series_uid(self) -> str:
        return uid(self.case_id, "reports")

    @property
    def instance_uid(self) -> str:
        return uid(self.case_id, "report", self.number)


class PatientLeftBlank:
    def copy_patient_and_study_information(self, dataset: Dataset) -> None:
        """`finish` does, and also for the SOP classes that highdicom does not know."""


def uid(*parts: object) -> str:
    """The same for the same parts, so that a retry does not leave two documents."""
    return f"2.25.{uuid.uuid5(_NAMESPACE, ' '.join(map(str, parts))).int}"


def label(text: str) -> str:
    """As DICOM's LO allows: one line of 64 bytes, with no backslash."""
    return " ".join(text.replace("\\", "/").split()).encode()[:64].decode(errors="ignore")


def code(text: str) -> CodedConcept:
    """A model's classes have no standard codes, so a code's value comes from its text."""
    return CodedConcept(uuid.uuid5(_NAMESPACE, text).hex[:12].upper(), _SCHEME, label(text))


def images(source: Source) -> list[Dataset]:
    """With the patient left blank, as highdicom refuses values that scanners really write."""
    datasets = [Dataset.from_json(image) for image in source.images]
    for dataset in datasets:
        for keyword in PATIENT_AND_STUDY:
            setattr(dataset, keyword, None)
    return datasets


def finish(document: Dataset, source: Source, at: float) -> Dataset:
    for keyword, value in source.patient_and_study.items():
        kind = dictionary_VR(keyword)
        document.add(DataElement(keyword, kind, value, validation_mode=config.IGNORE))
    local = moment(at).astimezone()  # as the study's own times are
    date, time = local.strftime("%Y%m%d"), local.strftime("%H%M%S.%f")
    document.ContentDate = document.InstanceCreationDate = date
    document.ContentTime = document.InstanceCreationTime = time
    for keyword in ("SeriesDate", "SeriesTime", "ContributingEquipmentSequence"):
        document.pop(keyword, None)  # they would differ from try to try
    scheme = Dataset()
    scheme.CodingSchemeDesignator, scheme.CodingSchemeName = _SCHEME, MANUFACTURER
    document.CodingSchemeIdentificationSequence = [scheme]
    return document
