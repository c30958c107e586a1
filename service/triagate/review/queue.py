"""Handing out the case that is due first, and taking what its reader says."""

import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from triagate.cases import Case, Lease, reading
from triagate.cases.indexes import case_id_of, queue_of, reader_mark
from triagate.cases.records import Opinion, Outcome, Read
from triagate.errors import BadRequest, Conflict
from triagate.review.answers import Answers
from triagate.review.ledger import Ledger

ANSWER_KEYS = ("label", "findings", "value", "mask")
_HOLD_SECONDS = 10  # between taking an entry and recording its lease, should the service die


class Queue:
    def __init__(self, ledger: Ledger, lease_seconds: float, second_reads: bool) -> None:
        self._ledger = ledger
        self._lease_seconds = lease_seconds
        self.second_reads = second_reads

    async def depth(self, model: str | None = None) -> int:
        """Cases without a verdict, claimed or not."""
        return await self._ledger.store.count(queue_of(model))

    async def claim(self, reviewer: str, model: str | None) -> Case | None:
        store, mark = self._ledger.store, reader_mark(reviewer)
        while True:
            now = time.time()
            if not (member := await store.lease(queue_of(model), now, now + _HOLD_SECONDS, mark)):
                return None
            lease = Lease(secrets.token_urlsafe(18), reviewer, now + self._lease_seconds)
            with suppress(Conflict):  # taken through the other index, or settled just in time
                claim = partial(reading.claim, lease=lease, now=now)
                return await self._ledger.advance(case_id_of(member), claim)

    async def renew(self, case_id: str, reviewer: str, token: str) -> Lease:
        now = time.time()
        lease = Lease(token, reviewer, now + self._lease_seconds)
        await self._ledger.advance(case_id, partial(reading.renew, lease=lease, now=now))
        return lease

    async def release(self, case_id: str, reviewer: str, token: str) -> None:
        release = partial(reading.release, reviewer=reviewer, token=token, now=time.time())
        await self._ledger.advance(case_id, release)

    async def read(
        self, case: Case, reviewer: str, token: str, given: Mapping[str, Any], can_peek: bool
    ) -> Case:
        """`can_peek` says that the reviewer's key could have looked up the model's answer."""
        answers = await Answers.to(self._ledger, case)
        opinion = await _opinion(answers, reviewer, given)
        first = case.reads[0].opinion.answer if case.reads else None
        weighed = reading.Weighed(
            await answers.contradicts_model(opinion.answer),
            bool(first and opinion.answer and not await answers.differ(first, opinion.answer)),
            answers.covered(opinion.answer),
        )
        read = Read(opinion, token, not can_peek and not answers.task.spec.policy.correct_mask)
        add = partial(reading.add_read, read=read, weighed=weighed, second_reads=self.second_reads)
        case = await self._ledger.advance(case.id, add, answers.files)
        if not case.read_by(reviewer):
            raise Conflict(
                "The lease ran out, so this is kept as your draft. Claim again.", "lease_lost"
            )
        return case

    async def amend(self, case: Case, reviewer: str, given: Mapping[str, Any]) -> Case:
        answers = await Answers.to(self._ledger, case)
        amendment = await _opinion(answers, reviewer, given)
        contradicts = await answers.contradicts_model(amendment.answer)
        amend = partial(
            reading.amend, amendment=amendment, window=self._lease_seconds, contradicts=contradicts
        )
        return await self._ledger.advance(case.id, amend, answers.files)


async def _opinion(answers: Answers, reviewer: str, given: Mapping[str, Any]) -> Opinion:
    arrived = time.time()
    outcome: Outcome = given.get("outcome", "answered")
    has_answer = any(given.get(key) is not None for key in ANSWER_KEYS)
    if has_answer and outcome in ("cannot_tell", "poor_image"):
        raise BadRequest(f"The outcome {outcome} takes no answer.")
    answer = await answers.check(given) if has_answer or outcome == "answered" else {}
    return Opinion(reviewer, arrived, outcome, answer, given.get("note") or "")
