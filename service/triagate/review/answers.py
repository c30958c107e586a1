"""People's answers to one case: checking them, and comparing them with the model's."""

import asyncio
from collections.abc import Mapping
from typing import Any, Self

from triagate.cases import Case
from triagate.cases.records import INPUT, Answer
from triagate.errors import BadRequest
from triagate.inputs.kept import reopen
from triagate.review.ledger import Ledger
from triagate.tasks import Files, Task, task_for


class Answers:
    def __init__(self, ledger: Ledger, case: Case, task: Task) -> None:
        self._ledger, self._case, self.task = ledger, case, task
        self.files: Files = {}  # drawn masks that are not stored yet

    @classmethod
    async def to(cls, ledger: Ledger, case: Case) -> Self:
        return cls(ledger, case, task_for(await ledger.spec(case.result.model)))

    async def check(self, given: Mapping[str, Any]) -> Answer:
        """The stored form of an answer. Raises BadRequest."""
        if not self.task.spatial:
            return self.task.verdict(given, None)[0]
        # An accepted case keeps no input, but its mask lies on the same grid.
        name = INPUT if INPUT in self._case.files else self._case.result.files.get("mask")
        if name is None:
            raise BadRequest("Nothing is kept of this case to lay a mask on.", "bad_mask")
        kept = await self._ledger.file(self._case, name)
        shown = await asyncio.to_thread(reopen, kept, self.task.spec.input)
        answer, files = await asyncio.to_thread(self.task.verdict, given, shown)
        self.files |= files
        return answer

    async def contradicts_model(self, answer: Answer) -> bool:
        result = self._case.result
        if not answer or result.prediction is None:
            return False
        return await self.differ(result.prediction | result.files, answer)

    def covered(self, answer: Answer) -> bool | None:
        """A model that gave no valid output has covered nothing."""
        prediction = self._case.result.prediction
        if not answer or self.task.spatial:
            return None
        return prediction is not None and self.task.holds(prediction, answer)

    async def differ(self, one: Answer, other: Answer) -> bool:
        """By as much as the certificate calls an error."""
        if not self.task.spatial:
            return self.task.contradicts(one, other, {})
        masks = {
            role: self.files.get(name) or await self._ledger.file(self._case, name)
            for role, name in (("mask", one["mask"]), ("verdict", other["mask"]))
        }
        return await asyncio.to_thread(self.task.contradicts, one, other, masks)
