"""Picking the events that open a case out of the log, of which they are the most."""

from typing import Self

from msgspec import Struct, json

from triagate.cases import Case, ModelId
from triagate.cases.records import Decision


class Opened(Struct, gc=False):
    """Who sent a case, when, and where it went. The rest is never decoded."""

    at: float
    actor: str
    case_id: str
    model: ModelId
    decision: Decision
    audit: bool
    audit_rate: float

    @classmethod
    def of(cls, case: Case) -> Self:
        result = case.result
        about = case.created_at, case.caller, case.id, result.model, result.decision
        return cls(*about, case.audit, case.audit_rate)

    @property
    def goes_to_reader(self) -> bool:
        return self.audit or self.decision == "review"


_decode = json.Decoder(Opened).decode


def is_opening(event: str) -> bool:
    """Far quicker than decoding it."""
    return '"type":"case.opened"' in event


def opened_by(event: str) -> Opened | None:
    return _decode(event) if is_opening(event) else None
