"""Claiming the oldest waiting case, and settling it."""

import asyncio
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from triagate import cases
from triagate.cases import Case, Lease, Verdict
from triagate.errors import Conflict
from triagate.inputs.kept import reopen
from triagate.review.ledger import Ledger
from triagate.tasks import task_for


class Queue:
    def __init__(self, ledger: Ledger, lease_seconds: float) -> None:
        self._ledger = ledger
        self._lease_seconds = lease_seconds

    async def depth(self) -> int:
        """Cases without a verdict, claimed or not."""
        return await self._ledger.store.count(cases.QUEUE)

    async def claim(self, reviewer: str) -> Case | None:
        while True:
            now = time.time()
            lease = Lease(secrets.token_urlsafe(18), reviewer, now + self._lease_seconds)
            # Should the service die between these two steps, the hold runs out like any other.
            case_id = await self._ledger.store.lease(cases.QUEUE, now, lease.expires_at)
            if case_id is None:
                return None
            with suppress(Conflict):  # its last holder's verdict came just in time
                return await self._ledger.advance(
                    case_id, partial(cases.claim, lease=lease, now=now)
                )

    async def settle(
        self, case_id: str, reviewer: str, token: str, given: Mapping[str, Any]
    ) -> Case:
        case = await self._ledger.get(case_id)
        spec = await self._ledger.spec(case.result.model)
        task, arrived = task_for(spec), time.time()
        if task.spatial and cases.INPUT in case.files:
            kept = await self._ledger.file(case, cases.INPUT)
            shown = await asyncio.to_thread(reopen, kept, spec.input)
            answer, files = await asyncio.to_thread(task.verdict, given, shown)
        elif task.spatial:
            raise Conflict("This case is not waiting for a reader.", "not_queued")
        else:
            answer, files = task.verdict(given, None)
        transition = partial(cases.settle, token=token, verdict=Verdict(answer, reviewer, arrived))
        return await self._ledger.advance(case_id, transition, files)
