"""The fields of the event log that the monitor reads. The rest are never decoded."""

import time
from typing import Any

from msgspec import Struct, json

from triagate.cases import FORMAT, ModelId, Uncertainty
from triagate.cases.sampling import Stratum

PAUSED = "paused"  # the first reason of every case of a paused model


class Logged(Struct, gc=False):
    type: str
    at: float
    case_id: str = ""
    model: Versioned | None = None
    stratum: Stratum | None = None
    # case.opened
    reasons: tuple[str, ...] = ()
    uncertainty: Uncertainty = Uncertainty(None, None, None)
    distance: float | None = None
    ladder: str = "float32"
    # case.reviewed; case.disputed has `answer` too
    answer: dict[str, Any] | None = None
    counts: bool = False
    contradicts: bool = False
    covered: bool | None = None
    disputed: bool = False
    agreed: bool | None = None


class Versioned(Struct, gc=False):
    version: str = ""


decode = json.Decoder(Logged).decode


def announcement(kind: str, model: ModelId, actor: str, **facts: Any) -> str:
    event = {"format": FORMAT, "type": kind, "at": time.time(), "actor": actor, "model": model}
    return json.encode(event | facts).decode()
