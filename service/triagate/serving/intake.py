"""A new case, from its bytes to its durable record."""

import asyncio
import hashlib
import secrets
import time
from collections.abc import Mapping

from msgspec.structs import replace

from triagate.bundle import Bundle
from triagate.cases import ROUTINE, Case, Priority
from triagate.errors import BadRequest, NotFound, Overloaded
from triagate.monitor import Metrics
from triagate.monitor.events import PAUSED
from triagate.monitor.watch import Watch
from triagate.review import Ledger
from triagate.serving.line import Leaving
from triagate.serving.messages import Job
from triagate.serving.pool import Pool
from triagate.store.base import unavailable

_HASH_INLINE = 2**20
# Callers that retry at once would otherwise spend on refusals the time that the model needs.
_REFUSAL_SECONDS = 0.1
_random = secrets.SystemRandom()


class Intake:
    def __init__(
        self,
        bundles: Mapping[str, Bundle],
        pool: Pool,
        ledger: Ledger,
        metrics: Metrics,
        watch: Watch,
        sites: Mapping[str, str],
    ) -> None:
        self._bundles, self._pool, self._ledger, self._metrics = bundles, pool, ledger, metrics
        self._watch, self._sites = watch, sites

    def choose(self, model: str | None) -> Bundle:
        if model is not None and model in self._bundles:
            return self._bundles[model]
        if model is None and len(self._bundles) == 1:
            return next(iter(self._bundles.values()))
        names = ", ".join(self._bundles)
        if model is None:
            raise BadRequest(f"Add ?model= with one of: {names}.", "model_required")
        raise NotFound(f"No such model. This service has: {names}.", "unknown_model")

    async def admit(self, bundle: Bundle, priority: Priority) -> None:
        """Refuse, before its body is read, a case that could not be answered in time or stored."""
        if not getattr(self._ledger.store, "healthy", True):
            raise unavailable()
        try:
            self._pool.line.admit(priority.urgency, self._pool.size)
        except Overloaded:
            await asyncio.sleep(_REFUSAL_SECONDS)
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
        ledger = self._ledger
        case_id, digest = ledger.case_id(caller, idempotency_key), await digest_of(content)
        if idempotency_key:
            if earlier := await ledger.find(case_id):
                check_repeat(earlier.digest, earlier.result.model.name, digest, bundle.name)
                return earlier
            if (pending := await ledger.submissions.find(case_id)) and pending.value.blob:
                check_repeat(pending.value.digest, pending.value.model, digest, bundle.name)
        self._pool.line.admit(priority.urgency, self._pool.size, spare)  # it may have filled since
        return await self.decide(case_id, caller, bundle, content, digest, priority, None, leaving)

    async def decide(
        self,
        case_id: str,
        caller: str,
        bundle: Bundle,
        content: bytes,
        digest: str,
        priority: Priority,
        submitted_at: float | None = None,
        leaving: Leaving | None = None,
    ) -> Case:
        """`submitted_at` marks an asynchronous case, whose caller is still to be told."""
        if not getattr(self._ledger.store, "healthy", True):
            raise unavailable()
        # While paused the rate is 1, so every input is kept.
        paused, audit_rate = self._watch.orders(bundle.name)
        audit = _random.random() < audit_rate
        done = await self._pool.submit(Job(bundle.name, content, audit), priority.urgency, leaving)
        if not paused and self._watch.orders(bundle.name).paused:
            # The pause came while it waited for a worker, which may not have kept the input.
            return await self.decide(
                case_id, caller, bundle, content, digest, priority, submitted_at, leaving
            )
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
            return stored
        earlier = await self._ledger.get(case_id)
        check_repeat(earlier.digest, earlier.result.model.name, digest, bundle.name)
        return earlier


async def digest_of(content: bytes) -> str:
    if len(content) < _HASH_INLINE:
        return hashlib.sha256(content).hexdigest()
    return (await asyncio.to_thread(hashlib.sha256, content)).hexdigest()


def check_repeat(earlier_digest: str, earlier_model: str, digest: str, model: str) -> None:
    if (earlier_digest, earlier_model) != (digest, model):
        raise BadRequest(
            "This Idempotency-Key was used with another input or model.", "idempotency_key_reused"
        )
