"""A case as FHIR R4 resources."""

import time
from typing import Any

from triagate.cases import Case, moment
from triagate.delivery.standing import WORDING, Standing

Resource = dict[str, Any]

_CASES = "urn:triagate:case"
_ABSENT = "http://terminology.hl7.org/CodeSystem/data-absent-reason"
_REPORT_STATUS = {
    "awaiting_review": "registered",
    "accepted": "final",
    "reviewed": "final",
    "corrected": "corrected",
}
_TASK_STATUS = {"queued": "requested", "claimed": "in-progress"}


def bundle(case: Case, standing: Standing, subject: str | None) -> Resource:
    """A transaction of PUTs, so that posting it again after a verdict updates the same record."""
    model = case.result.model
    device = {
        "resourceType": "Device",
        "id": model.version[:64],
        "manufacturer": "Triagate",
        "deviceName": [{"name": model.name, "type": "model-name"}],
        "version": [{"value": model.version}],
    }
    waiting = standing.status == "awaiting_review"
    common: Resource = {
        "id": case.id,
        "identifier": [{"system": _CASES, "value": case.id}],
        "status": _REPORT_STATUS[standing.status],
        "code": {"text": model.name},
        "issued": moment(standing.at),
    }
    if subject:
        common["subject"] = {"reference": subject}
    if standing.reviewer:
        common["performer"] = [{"display": standing.reviewer}]

    observation = {"resourceType": "Observation", **common, **_values(model.name, standing)}
    if standing.status == "accepted":
        observation["device"] = _reference(device)
    report = {"resourceType": "DiagnosticReport", **common, "result": [_reference(observation)]}
    found = ", ".join(f"{name}: {_text(value)}" for name, value in standing.statements)
    report["conclusion"] = WORDING[standing.status] + (f". {found}" if found else "")

    # An audit is left out: whoever reads the chart may be its blind reader.
    task = {
        "resourceType": "Task",
        "id": case.id,
        "identifier": common["identifier"],
        "status": _TASK_STATUS[case.state(time.time())] if waiting else "completed",
        "businessStatus": {"text": WORDING[standing.status]},
        "intent": "order",
        "code": {"text": f"Settle the {model.name} case"},
        "focus": _reference(report),
        "authoredOn": moment(case.created_at),
        "lastModified": moment(standing.at),
        "requester": _reference(device),
    }
    if subject:
        task["for"] = common["subject"]
    entries = [
        {"resource": each, "request": {"method": "PUT", "url": _reference(each)["reference"]}}
        for each in (device, observation, report, task)
    ]
    return {"resourceType": "Bundle", "type": "transaction", "entry": entries}


def _values(model: str, standing: Standing) -> Resource:
    parts = [{"code": {"text": name}, **_value(value)} for name, value in standing.statements]
    if not parts:
        coding = [{"system": _ABSENT, "code": "temp-unknown"}]
        return {"dataAbsentReason": {"coding": coding, "text": WORDING[standing.status]}}
    if len(parts) > 1:
        return {"component": parts}
    # Alone in a chart, "present" or 3.1 must still say what it is about.
    return parts[0] | {"code": {"text": f"{model}: {standing.statements[0][0]}"}}


def _value(value: str | float) -> Resource:
    if isinstance(value, str):
        return {"valueCodeableConcept": {"text": value}}
    return {"valueQuantity": {"value": value}}


def _text(value: str | float) -> str:
    return value if isinstance(value, str) else f"{value:.10g}"


def _reference(resource: Resource) -> dict[str, str]:
    return {"reference": f"{resource['resourceType']}/{resource['id']}"}
