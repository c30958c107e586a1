"""A case's standing as a structured report (TID 1500)."""

from highdicom import sr
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.uid import ComprehensiveSRStorage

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

_SERIES_NUMBER = 9001
_IMAGING = sr.CodedConcept("363679005", "SCT", "Imaging procedure")
_NO_UNITS = sr.CodedConcept("1", "UCUM", "no units")


class _Report(PatientLeftBlank, sr.ComprehensiveSR):
    pass


def report(
    source: Source, model: ModelId, standing: Standing, edition: Edition, replaces: Edition | None
) -> Dataset:
    evidence = images(source)
    statements = [("Status", WORDING[standing.status]), *standing.statements]
    group = sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(uid(edition.case_id), edition.case_id),
        qualitative_evaluations=[
            sr.QualitativeEvaluation(code(name), code(value))
            for name, value in statements
            if isinstance(value, str)
        ],
        measurements=[
            sr.Measurement(code(name), value, _NO_UNITS)
            for name, value in statements
            if not isinstance(value, str)
        ],
        source_images=[
            sr.SourceImageForMeasurementGroup(image.SOPClassUID, image.SOPInstanceUID)
            for image in evidence
        ],
    )
    previous = None
    if replaces:
        previous = [Dataset()]
        previous[0].StudyInstanceUID = evidence[0].StudyInstanceUID
        previous[0].SeriesInstanceUID = replaces.series_uid
        previous[0].SOPInstanceUID = replaces.instance_uid
        previous[0].SOPClassUID = ComprehensiveSRStorage
    settled = standing.status != "awaiting_review"
    document = _Report(
        evidence=evidence,
        content=sr.MeasurementReport(_observers(model, standing), _IMAGING, [group])[0],
        series_instance_uid=edition.series_uid,
        series_number=_SERIES_NUMBER,
        sop_instance_uid=edition.instance_uid,
        instance_number=edition.number or 1,
        is_complete=settled,
        is_final=settled,
        previous_versions=previous,
        series_description=label(f"{MANUFACTURER} {model.name}"),
        manufacturer_model_name=model.name,
        **EQUIPMENT,
    )
    return finish(document, source, standing.at)


def _observers(model: ModelId, standing: Standing) -> sr.ObservationContext:
    if standing.reviewer:
        person = sr.PersonObserverIdentifyingAttributes(f"{standing.reviewer[:63]}^")
        return sr.ObservationContext(sr.ObserverContext(codes.DCM.Person, person))
    device = sr.DeviceObserverIdentifyingAttributes(
        uid(model.name, model.version),
        manufacturer_name=MANUFACTURER,
        model_name=model.name,
        serial_number=model.version or None,
    )
    return sr.ObservationContext(None, sr.ObserverContext(codes.DCM.Device, device))
