"""What each replica tells the others about its models."""

import asyncio
import secrets
import socket
import time

from msgspec import Struct, field

from triagate.serving.catalogue import Versions
from triagate.store import Agenda, Store
from triagate.store.background import surviving

BEAT_SECONDS = 3
GONE_SECONDS = 12


class Replica(Struct):
    id: str = field(default_factory=lambda: f"{socket.gethostname()}-{secrets.token_hex(3)}")
    edition: int = 0  # of the catalogue, up to which it has followed or failed to
    serving: Versions = {}
    fault: str | None = None  # why it cannot serve what the catalogue says
    voted_on: str | None = None  # a proposal's id
    objection: str | None = None  # why it cannot serve that
    shadow_fault: str | None = None


class Replicas:
    def __init__(self, store: Store) -> None:
        self.own = Replica()
        self._store, self._agenda = store, Agenda(store, "replicas", Replica)
        self._telling = asyncio.Lock()

    async def tell(self) -> float:
        """Returns the time until which the others will wait for this replica."""
        async with self._telling:
            while True:  # another may be striking it out
                item = await self._agenda.find(self.own.id)
                version, until = item.version if item else 0, time.time() + GONE_SECONDS
                change = self._agenda.plan(self.own.id, version, self.own, until)
                if await self._store.commit(change):
                    return until

    async def leave(self) -> None:
        with surviving("replicas"):
            if item := await self._agenda.find(self.own.id):
                await self._store.commit(self._agenda.strike(item.id, item.version))

    async def present(self) -> list[Replica]:
        others = []
        for name, _ in await self._store.page(self._agenda.name, 0, await self._agenda.size() + 1):
            if name != self.own.id and (item := await self._agenda.find(name)):
                if time.time() < (item.due or 0):
                    others.append(item.value)
                else:
                    await self._store.commit(self._agenda.strike(item.id, item.version))
        return [self.own, *others]
