"""A mask as a DICOM segmentation, on the source images' own grid."""

from collections.abc import Sequence

import numpy as np
from highdicom import AlgorithmIdentificationSequence, seg
from pydicom import Dataset
from pydicom.sr.codedict import codes

from triagate import inputs
from triagate.cases import ModelId
from triagate.delivery.standing import WORDING, Standing
from triagate.hospital.documents import (
    EQUIPMENT,
    Edition,
    PatientLeftBlank,
    code,
    finish,
    images,
    label,
    uid,
)
from triagate.hospital.instances import MANUFACTURER
from triagate.hospital.sources import Source
from triagate.inputs import series

_SERIES_NUMBER = 9002
_PLACING = (
    "FrameOfReferenceUID",
    "ImagePositionPatient",
    "ImageOrientationPatient",
    "PixelSpacing",
)


class _Segmentation(PatientLeftBlank, seg.Segmentation):
    pass


def segmentation(
    source: Source,
    model: ModelId,
    standing: Standing,
    edition: Edition,
    classes: Sequence[str],
    mask: bytes,
) -> Dataset:
    slices = images(source)
    planes = inputs.decode_mask(mask).reshape(-1, slices[0].Rows, slices[0].Columns)
    if len(slices) > 1:
        slices = series.in_order(slices)
    elif len(planes) > 1:
        planes = planes[np.argsort(series.frame_order(slices[0]))]
    else:
        _drop_partial_geometry(slices[0])
    algorithm = AlgorithmIdentificationSequence(
        model.name, codes.cid7162.ArtificialIntelligence, model.version
    )
    segments = [
        seg.SegmentDescription(
            number,
            label(name),
            segmented_property_category=codes.SCT.Tissue,
            segmented_property_type=code(name),
            algorithm_type="MANUAL" if standing.reviewer else "AUTOMATIC",
            algorithm_identification=None if standing.reviewer else algorithm,
        )
        for number, name in enumerate(classes[1:], 1)
    ]
    document = _Segmentation(
        source_images=slices,
        pixel_array=planes.astype(np.uint16 if len(classes) > 256 else np.uint8),
        segmentation_type="BINARY",
        segment_descriptions=segments,
        series_instance_uid=uid(edition.case_id, "segmentations", edition.number),
        series_number=_SERIES_NUMBER,
        sop_instance_uid=uid(edition.case_id, "segmentation", edition.number),
        instance_number=edition.number,
        manufacturer_model_name=model.name,
        device_serial_number=model.version,
        content_label="TRIAGATE",
        content_description=WORDING[standing.status],
        series_description=label(f"{MANUFACTURER} {model.name}: {WORDING[standing.status]}"),
        **EQUIPMENT,
    )
    for item in (*document.DimensionOrganizationSequence, *document.DimensionIndexSequence):
        item.DimensionOrganizationUID = uid(edition.case_id, "dimensions")
    if "FrameOfReferenceUID" not in document:  # then it is required, and highdicom leaves it out
        document.PatientOrientation = slices[0].get("PatientOrientation")
    return finish(document, source, standing.at)


def _drop_partial_geometry(image: Dataset) -> None:
    """A lone image that its tags do not wholly place in space is referred to by its UID alone."""
    if series.pixel_spacing(image) is None:
        image.pop("PixelSpacing", None)
    if "PerFrameFunctionalGroupsSequence" not in image and not all(map(image.get, _PLACING)):
        for keyword in _PLACING[:3]:
            image.pop(keyword, None)
