"""What may be said of a case in a patient's record. Every protocol says it from here."""

import asyncio
from typing import Literal, NamedTuple

from triagate.cases import Case
from triagate.review import Ledger
from triagate.tasks import task_for

Status = Literal["awaiting_review", "accepted", "reviewed", "corrected", "failed"]

WORDING: dict[Status, str] = {
    "awaiting_review": "Awaiting review",
    "accepted": "Automatic result",
    "reviewed": "Reviewed by a reader",
    "corrected": "Corrected by a reader",
    "failed": "Not analysed",
}


class Standing(NamedTuple):
    status: Status
    at: float
    statements: list[tuple[str, str | float]]
    mask: str | None = None  # among the case's files
    reviewer: str | None = None


async def standings(ledger: Ledger, case: Case) -> list[Standing]:
    """In order; the last one holds. An audit that agrees with the model adds none."""
    task = task_for(await ledger.spec(case.result.model))
    prediction = case.result.prediction if case.result.decision == "accept" else None
    mask = case.result.files.get("mask")
    if prediction is None:
        first = Standing("awaiting_review", case.created_at, [])
    else:
        first = Standing("accepted", case.created_at, task.statements(prediction), mask)
    if (verdict := case.verdict) is None:
        return [first]

    drawn = verdict.answer.get("mask")
    if prediction is not None:
        names = {"mask": mask, "verdict": drawn}
        masks = {role: await ledger.file(case, name) for role, name in names.items() if name}
        if not await asyncio.to_thread(task.contradicts, prediction, verdict.answer, masks):
            return [first]
    status: Status = "reviewed" if prediction is None else "corrected"
    statements = task.statements(verdict.answer)
    return [first, Standing(status, verdict.at, statements, drawn, verdict.reviewer)]
