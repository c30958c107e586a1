"""Ground truth that comes later, from pathology or follow-up."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

from triagate.cases import Case, reading
from triagate.cases.records import Answer, Truth
from triagate.errors import BadRequest, NotFound, TooLarge
from triagate.inputs.sheet import read_sheet
from triagate.review.answers import Answers
from triagate.review.ledger import Ledger

MAX_ROWS = 100_000
_AT_ONCE = 64
_PROBLEMS_SHOWN = 10


async def add_truth(ledger: Ledger, case: Case, given: Mapping[str, Any], actor: str) -> Case:
    answers = await Answers.to(ledger, case)
    answer = await answers.check(given)
    return await _record(ledger, case.id, answers, answer, given["source"], actor)


async def add_table(
    ledger: Ledger,
    content: bytes,
    source: str,
    actor: str,
    look_up: Callable[[str], Awaitable[Case]],
) -> int:
    """Columns `case_id` and `truth`. Nothing is recorded unless every row is good."""
    sheet = await asyncio.to_thread(read_sheet, content, ["case_id", "truth"])
    if len(sheet.rows) > MAX_ROWS:
        raise TooLarge(f"A table of truths may have {MAX_ROWS:,} rows at most.")
    checked: dict[str, tuple[Answers, Answer]] = {}
    problems = []
    for line, (case_id, cell) in sheet.rows:
        try:
            answers = await Answers.to(ledger, await look_up(case_id.lower()))
            answer = await answers.check(answers.task.from_cell(cell, sheet))
            if checked.setdefault(case_id.lower(), (answers, answer))[1] != answer:
                raise BadRequest("An earlier row gives this case another truth.")
        except (BadRequest, NotFound) as error:
            problems.append(f"Line {line}: {error}")
    if problems:
        listing = " ".join(problems[:_PROBLEMS_SHOWN])
        raise BadRequest(
            f"{len(problems)} rows are at fault, so none was taken. {listing}", "bad_rows"
        )
    rows = list(checked.items())
    for start in range(0, len(rows), _AT_ONCE):
        part = rows[start : start + _AT_ONCE]
        await asyncio.gather(*(_record(ledger, case, *row, source, actor) for case, row in part))
    return len(rows)


async def _record(
    ledger: Ledger, case_id: str, answers: Answers, answer: Answer, source: str, actor: str
) -> Case:
    truth, wrong = Truth(answer, source, time.time()), await answers.contradicts_model(answer)
    add = partial(reading.add_truth, truth=truth, actor=actor, contradicts=wrong)
    return await ledger.advance(case_id, add, answers.files)
