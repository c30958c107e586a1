"""A case and its state machine. Pure: the time and every random value are arguments.

accepted                          answered by the model, and not audited
queued -> claimed -> reviewed     deferred, or accepted and drawn for audit
          claimed -> queued       released, expired, or in need of another reader

An asynchronous case is first a submission, which is pending until it becomes a case or has failed.
"""

from triagate.cases.events import Event, Step, failed, opened
from triagate.cases.indexes import QUEUE, Entry, entries
from triagate.cases.records import (
    FORMAT,
    INPUT,
    ROUTINE,
    Case,
    Failure,
    Lease,
    ModelId,
    Priority,
    Result,
    Submission,
    Uncertainty,
    decode,
    encode,
    moment,
)

__all__ = [
    "FORMAT",
    "INPUT",
    "QUEUE",
    "ROUTINE",
    "Case",
    "Entry",
    "Event",
    "Failure",
    "Lease",
    "ModelId",
    "Priority",
    "Result",
    "Step",
    "Submission",
    "Uncertainty",
    "decode",
    "encode",
    "entries",
    "failed",
    "moment",
    "opened",
]
