"""A new case, from its bytes to its durable record."""

import asyncio
import hashlib
import secrets
import time
from collections.abc import Mapping

from triagate.bundle import Bundle
from triagate.cases import Case
from triagate.errors import BadRequest, NotFound
from triagate.monitor import Metrics
from triagate.review import Ledger
from triagate.serving.messages import Job
from triagate.serving.pool import Pool

_HASH_INLINE = 2**20
_random = secrets.SystemRandom()


class Intake:
    def __init__(
        self, bundles: Mapping[str, Bundle], pool: Pool, ledger: Ledger, metrics: Metrics
    ) -> None:
        self._bundles, self._pool, self._ledger, self._metrics = bundles, pool, ledger, metrics

    def choose(self, model: str | None) -> Bundle:
        if model is not None and model in self._bundles:
            return self._bundles[model]
        if model is None and len(self._bundles) == 1:
            return next(iter(self._bundles.values()))
        names = ", ".join(self._bundles)
        if model is None:
            raise BadRequest(f"Add ?model= with one of: {names}.", "model_required")
        raise NotFound(f"No such model. This service has: {names}.", "unknown_model")

    async def submit(
        self, caller: str, bundle: Bundle, content: bytes, idempotency_key: str | None
    ) -> Case:
        """Returns only once the case is on disk, and in the queue if a person must see it."""
        ledger = self._ledger
        case_id = ledger.case_id(caller, idempotency_key)
        small = len(content) < _HASH_INLINE
        digest = _digest(content) if small else await asyncio.to_thread(_digest, content)
        if idempotency_key and (earlier := await ledger.find(case_id)):
            return _repeated(earlier, bundle, digest)

        audit_rate = bundle.manifest.spec.policy.audit_rate
        audit = _random.random() < audit_rate
        done = await self._pool.submit(Job(bundle.name, content, audit))
        case = Case(
            id=case_id,
            caller=caller,
            created_at=time.time(),
            digest=digest,
            result=done.result,
            audit=audit,
            audit_rate=audit_rate,
        )
        if stored := await ledger.add(case, done.files):
            self._metrics.case(case.result)
            return stored
        return _repeated(await ledger.get(case_id), bundle, digest)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _repeated(earlier: Case, bundle: Bundle, digest: str) -> Case:
    if (earlier.digest, earlier.result.model.name) != (digest, bundle.name):
        raise BadRequest(
            "This Idempotency-Key was used with another input or model.", "idempotency_key_reused"
        )
    return earlier
