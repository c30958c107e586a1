"""A new case, from its bytes to its durable record."""

import asyncio
import secrets
import time
from collections.abc import Mapping

from msgspec.structs import replace

from triagate.bundle import Bundle
from triagate.cases import ROUTINE, Case, Priority
from triagate.cases.digest import input_digest
from triagate.errors import BadRequest, Overloaded
from triagate.monitor import Metrics
from triagate.monitor.events import PAUSED
from triagate.monitor.watch import Watch
from triagate.review import Ledger
from triagate.serving.line import Leaving
from triagate.serving.lineup import Lineup, not_loaded
from triagate.serving.messages import Job
from triagate.serving.pool import Pool
from triagate.serving.shadow import Shadows
from triagate.store.health import unavailable

_HASH_INLINE = 2**21
_REFUSALS_A_SECOND, _LONGEST_HOLD = 400, 0.05
_random = secrets.SystemRandom()


class Intake:
    def __init__(
        self,
        lineup: Lineup,
        pool: Pool,
        shadows: Shadows,
        ledger: Ledger,
        metrics: Metrics,
        watch: Watch,
        sites: Mapping[str, str],
    ) -> None:
        self._lineup, self._pool, self._shadows, self._ledger = lineup, pool, shadows, ledger
        self._metrics, self._watch, self._sites = metrics, watch, sites
        self._next_refusal = 0.0
        self.choose = lineup.choose

    async def admit(self, bundle: Bundle, priority: Priority) -> None:
        """Refuse, before its body is read, a case that could not be answered in time or stored."""
        self._check(bundle.name)
        try:
            self._pool.line.admit(priority.urgency, self._pool.size)
        except Overloaded:
            await self._pace_refusal()
            raise

    async def submit(
        self,
        caller: str,
        bundle: Bundle,
        content: bytes,
        idempotency_key: str | None,
        priority: Priority = ROUTINE,
        leaving: Leaving | None = None,
        spare: int = 0,
    ) -> Case:
        """Returns only once the case is on disk, and in the queue if a person must see it."""
        ledger, model = self._ledger, bundle.name
        case_id, digest = ledger.case_id(caller, idempotency_key), await digest_of(content)
        if idempotency_key:
            if earlier := await ledger.find(case_id):
                check_repeat(earlier.digest, earlier.result.model.name, digest, model)
                return earlier
            if (pending := await ledger.submissions.find(case_id)) and pending.value.blob:
                check_repeat(pending.value.digest, pending.value.model, digest, model)
        try:  # the line may have filled since `admit`
            self._pool.line.admit(priority.urgency, self._pool.size, spare)
        except Overloaded:
            await self._pace_refusal()
            raise
        return await self.decide(case_id, caller, model, content, digest, priority, None, leaving)

    async def decide(
        self,
        case_id: str,
        caller: str,
        model: str,
        content: bytes,
        digest: str,
        priority: Priority,
        submitted_at: float | None = None,
        leaving: Leaving | None = None,
    ) -> Case:
        """`submitted_at` marks an asynchronous case, whose caller is still to be told."""
        while True:
            self._check(model)
            version = self.choose(model).version
            # While paused the rate is 1, so every input is kept.
            paused, audit_rate = self._watch.orders(version)
            audit = _random.random() < audit_rate
            done = await self._pool.submit(Job(model, content, audit), priority.urgency, leaving)
            # Once more if, while it waited, its version was replaced, or a pause began or ended.
            decided_by = done.result.model.version
            current = decided_by == self.choose(model).version
            if current and paused == self._watch.orders(decided_by).paused:
                break
        result = done.result
        if paused:
            result = replace(result, decision="review", reasons=[PAUSED, *result.reasons])
        case = Case(
            id=case_id,
            caller=caller,
            created_at=time.time(),
            digest=digest,
            result=result,
            audit=audit,
            audit_rate=audit_rate,
            site=self._sites.get(caller),
            priority=priority,
        )
        if stored := await self._ledger.add(case, done.files, submitted_at):
            self._metrics.case(case.result)
            if model in self._shadows.candidates:
                self._shadows.offer(case_id, content, done)
            return stored
        earlier = await self._ledger.get(case_id)
        check_repeat(earlier.digest, earlier.result.model.name, digest, model)
        return earlier

    async def _pace_refusal(self) -> None:
        """Or callers that retry at once would spend on refusals the time that answers need."""
        now = time.monotonic()
        hold = min(max(self._next_refusal - now, 0), _LONGEST_HOLD)
        self._next_refusal = now + hold + 1 / _REFUSALS_A_SECOND
        if hold:
            await asyncio.sleep(hold)

    def _check(self, model: str) -> None:
        if not self._ledger.store.healthy:
            raise unavailable()
        if model in self._lineup.unserved:
            raise not_loaded()


async def digest_of(content: bytes) -> str:
    if len(content) < _HASH_INLINE:
        return input_digest(content)
    return await asyncio.to_thread(input_digest, content)


def check_repeat(earlier_digest: str, earlier_model: str, digest: str, model: str) -> None:
    if (earlier_digest, earlier_model) != (digest, model):
        raise BadRequest(
            "This Idempotency-Key was used with another input or model.", "idempotency_key_reused"
        )
