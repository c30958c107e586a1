"""Named API keys. Only their hashes are stored; a key is random enough to need no slow hash."""

import hashlib
import secrets
import time
from typing import Literal

import msgspec

from triagate.cases import Entry
from triagate.errors import Conflict, Forbidden, NotFound, Unauthenticated
from triagate.store import Change, Store, Write

Role = Literal["predict", "review", "monitor", "admin"]

FORMAT = 1
ADMIN = "admin"
_INDEX = "keys"
_CACHE_SECONDS = 2.0  # how long a revoked key may still work on another replica


class Caller(msgspec.Struct, frozen=True):
    name: str
    roles: list[Role]

    def may(self, role: Role) -> bool:
        return role in self.roles or "admin" in self.roles

    def require(self, *roles: Role) -> None:
        if not any(map(self.may, roles)):
            raise Forbidden(f"This needs a key with the role {' or '.join(roles)}.")


class _Stored(msgspec.Struct):
    format: int
    caller: Caller
    digest: str


class Keys:
    def __init__(self, store: Store, admin_key: str | None) -> None:
        self._store = store
        self._admin_digest = _digest(admin_key) if admin_key else None
        self._cache: dict[str, tuple[float, Caller]] = {}

    async def first_admin_key(self) -> str | None:
        """A new key on the very first start, unless the user has set one."""
        if self._admin_digest or await self._store.count(_INDEX):
            return None
        return await self._add(Caller(ADMIN, ["admin"]), ADMIN)

    async def create(self, caller: Caller, actor: str) -> str:
        if caller.name == ADMIN or (key := await self._add(caller, actor)) is None:
            raise Conflict("A key with this name exists.", "name_taken")
        return key

    async def callers(self) -> list[Caller]:
        page = await self._store.page(_INDEX, 0, await self._store.count(_INDEX) + 1)
        records = [await self._store.get(f"keyname:{name}") for name, _ in page]
        return [_decode(record.value).caller for record in records if record]

    async def revoke(self, name: str, actor: str) -> None:
        if record := await self._store.get(f"keyname:{name}"):
            digest = _decode(record.value).digest
            writes = [Write(f"keyname:{name}", 1, None), Write(f"key:{digest}", 1, None)]
            events = [_event("key.revoked", name, actor)]
            if await self._store.commit(Change(writes, [Entry(_INDEX, name, 0)], events=events)):
                self._cache.pop(digest, None)
                return
        raise NotFound("There is no key with this name.", "unknown_key")

    async def identify(self, key: str) -> Caller:
        digest, now = _digest(key), time.monotonic()
        if digest == self._admin_digest:
            return Caller(ADMIN, ["admin"])
        if (cached := self._cache.get(digest)) and now < cached[0]:
            return cached[1]
        if (record := await self._store.get(f"key:{digest}")) is None:
            raise Unauthenticated("This key is not known, or was revoked.")
        caller = _decode(record.value).caller
        self._cache[digest] = now + _CACHE_SECONDS, caller
        return caller

    async def _add(self, caller: Caller, actor: str) -> str | None:
        key = f"tg_{secrets.token_urlsafe(32)}"
        value = msgspec.json.encode(_Stored(FORMAT, caller, _digest(key))).decode()
        change = Change(
            [Write(f"keyname:{caller.name}", 0, value), Write(f"key:{_digest(key)}", 0, value)],
            put=[Entry(_INDEX, caller.name, 0)],
            events=[_event("key.created", caller.name, actor)],
        )
        return key if await self._store.commit(change) else None


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()


def _event(kind: str, name: str, actor: str) -> str:
    event = {"format": FORMAT, "type": kind, "at": time.time(), "actor": actor, "name": name}
    return msgspec.json.encode(event).decode()


_decode = msgspec.json.Decoder(_Stored).decode
