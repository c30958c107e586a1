"""Named API keys. Only their hashes are stored; a key is random enough to need no slow hash.

Cases and reads belong to a name. So a name is never given out twice, and a new secret for the same
holder is a rotation.
"""

import hashlib
import logging
import secrets
import time
from collections.abc import Callable
from typing import Any

from msgspec import Struct, json
from msgspec.structs import replace

from triagate.auth.callers import Caller, Pace
from triagate.cases import Entry, moment
from triagate.cases.notes import entry
from triagate.errors import Conflict, NotFound, Unauthenticated, Unavailable
from triagate.store import Change, Store, Write

log = logging.getLogger(__name__)

FORMAT = 1
ADMIN = Caller("admin", ["admin"])
CACHE_SECONDS = 2.0  # how long a revoked key may still work on another replica
_INDEX = "keys"


class _Holder(Struct, frozen=True):
    format: int
    caller: Caller
    issued_at: float
    digests: dict[str, float | None]  # of each secret, with its last moment; none once revoked


class Keys:
    def __init__(
        self, store: Store, admin_key: str | None, rate_limit: float | None = None
    ) -> None:
        self._store, self._rate_limit = store, rate_limit
        self._admin_digest = _digest(admin_key) if admin_key else None
        self._cache: dict[str, tuple[float, Caller]] = {}
        self._pace = Pace()

    async def admit(self, key: bytes) -> Caller:
        """The key's holder, who is charged one request."""
        digest, now = hashlib.sha256(key).hexdigest(), time.monotonic()
        if digest == self._admin_digest:
            caller = ADMIN
        elif (cached := self._cache.get(digest)) and now < cached[0]:
            caller = cached[1]
        else:
            caller = await self._look_up(digest, now)
        if rate := caller.rate_limit or self._rate_limit:
            self._pace.spend(caller.name, rate, time.monotonic())
        return caller

    async def first_admin_key(self) -> str | None:
        """A new key on the very first start, unless the user has set one."""
        if self._admin_digest or await self._store.count(_INDEX):
            return None
        return await self._add(ADMIN, ADMIN.name)

    async def create(self, caller: Caller, actor: str) -> str:
        if caller.name == ADMIN.name or (key := await self._add(caller, actor)) is None:
            raise Conflict(
                "This name is taken, or was. To give its holder a new key, rotate it.", "name_taken"
            )
        return key

    async def listing(self) -> list[dict[str, Any]]:
        names = await self._store.page(_INDEX, 0, await self._store.count(_INDEX) + 1)
        holders = [(await self._holder(name))[1] for name, _ in names]
        return [
            {
                "name": holder.caller.name,
                "roles": holder.caller.roles,
                "rate_limit": holder.caller.rate_limit,
                "issued_at": moment(holder.issued_at),
                "revoked": not holder.digests,
            }
            for holder in holders
        ]

    async def change(self, caller: Caller, actor: str) -> None:
        if caller.name == ADMIN.name:
            raise Conflict("The first admin key keeps its role. Revoke it instead.", "fixed_key")
        event = _described("key.changed", caller, actor)
        await self._update(caller.name, lambda holder: replace(holder, caller=caller), event)

    async def rotate(self, name: str, grace_seconds: float, actor: str) -> str:
        """A new secret, even for a revoked name. The last one works for `grace_seconds` more."""
        key, now = _new_key(), time.time()

        def rotated(holder: _Holder) -> _Holder:
            last = [digest for digest, end in holder.digests.items() if end is None]
            fading = dict.fromkeys(last if grace_seconds else [], now + grace_seconds)
            return replace(holder, issued_at=now, digests={**fading, _digest(key): None})

        event = entry(actor, "key.rotated", name=name, grace_seconds=grace_seconds)
        await self._update(name, rotated, event)
        return key

    async def revoke(self, name: str, actor: str) -> None:
        event = entry(actor, "key.revoked", name=name)
        await self._update(name, lambda holder: replace(holder, digests={}), event)

    async def _look_up(self, digest: str, now: float) -> Caller:
        try:
            record = await self._store.get(f"key:{digest}")
            holder = (await self._holder(record.value))[1] if record else None
        except Unavailable:
            # Metrics matter most during an outage, and this role sees no case.
            if (cached := self._cache.get(digest)) and cached[1].roles == ["monitor"]:
                return cached[1]
            raise
        end = holder.digests.get(digest, 0) if holder else 0
        left = CACHE_SECONDS if end is None else min(CACHE_SECONDS, end - time.time())
        if holder is None or left <= 0:
            self._cache.pop(digest, None)
            raise Unauthenticated("This key is not known, or was revoked.")
        self._cache[digest] = now + left, holder.caller
        return holder.caller

    async def _holder(self, name: str) -> tuple[int, _Holder]:
        if (record := await self._store.get(f"keyname:{name}")) is None:
            raise NotFound("No stored key has this name.", "unknown_key")
        return record.version, json.decode(record.value, type=_Holder)

    async def _add(self, caller: Caller, actor: str) -> str | None:
        key = _new_key()
        holder = _Holder(FORMAT, caller, time.time(), {_digest(key): None})
        saved = await self._save(holder, 0, {}, _described("key.created", caller, actor))
        return key if saved else None

    async def _update(self, name: str, step: Callable[[_Holder], _Holder], event: str) -> None:
        while True:
            version, holder = await self._holder(name)
            if await self._save(step(holder), version, holder.digests, event):
                return

    async def _save(
        self, holder: _Holder, version: int, before: dict[str, float | None], event: str
    ) -> bool:
        name = holder.caller.name
        ended = [f"key:{digest}" for digest in before.keys() - holder.digests.keys()]
        found = zip(ended, await self._store.get_many(ended), strict=True)
        writes = [
            Write(f"keyname:{name}", version, json.encode(holder).decode()),
            *(Write(f"key:{digest}", 0, name) for digest in holder.digests.keys() - before.keys()),
            *(Write(key, record.version, None) for key, record in found if record),
        ]
        if not await self._store.commit(
            Change(writes, put=[Entry(_INDEX, name, 0)], events=[event])
        ):
            return False
        for digest in before:
            self._cache.pop(digest, None)
        log.info("A key was made or changed.", extra={"facts": json.decode(event)})
        return True


def _new_key() -> str:
    return f"tg_{secrets.token_urlsafe(32)}"


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()


def _described(action: str, caller: Caller, actor: str) -> str:
    return entry(actor, action, name=caller.name, roles=caller.roles, rate_limit=caller.rate_limit)
