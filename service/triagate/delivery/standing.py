"""What may be said of a case in a patient's record. Every protocol says it from here."""

from typing import Literal, NamedTuple

from triagate.cases import Case
from triagate.review import Ledger
from triagate.review.answers import Answers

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
    """In order; the last one holds, and the list only ever grows.

    An audit that has nothing against the model's answer adds none.
    """
    answers, result = await Answers.to(ledger, case), case.result
    history = [Standing("awaiting_review", case.created_at, [])]
    if result.decision == "accept" and result.prediction:
        statements = answers.task.statements(result.prediction)
        history = [Standing("accepted", case.created_at, statements, result.files.get("mask"))]
    if case.disputed_at is not None:
        history.append(Standing("awaiting_review", case.disputed_at, []))
    if not case.settled:
        return history

    read = case.reads[-1]
    for opinion in filter(None, (read.opinion, read.amendment)):
        overturns = result.decision == "accept" and await answers.contradicts_model(opinion.answer)
        if history[-1].status == "accepted" and not overturns:
            continue
        status: Status = "corrected" if overturns or history[-1].reviewer else "reviewed"
        statements = [("Outcome", opinion.outcome.replace("_", " "))]
        if opinion.answer:
            statements = answers.task.statements(opinion.answer)
        mask = opinion.answer.get("mask")
        history.append(Standing(status, opinion.at, statements, mask, opinion.reviewer))
    return history
