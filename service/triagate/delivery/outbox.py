"""The deliveries that one destination is owed."""

import asyncio
import logging
import secrets
import time
from typing import Protocol

from msgspec import Struct, json

from triagate.cases import Event
from triagate.errors import TriagateError, Unavailable
from triagate.review.debts import NEWS, debt_id, still_configured
from triagate.store import Agenda, Change, Follower, Item, Store
from triagate.store.background import log_unexpected, running, surviving

log = logging.getLogger(__name__)

_AT_ONCE = 4
_KNOWN_SECONDS = 3600
_SHORTEST_WAIT, _LONGEST_WAIT = 1.0, 300.0


class Undelivered(TriagateError):
    """The destination did not take it. The message is logged."""


class Delivery(Struct, frozen=True):
    id: str  # the same on every try
    type: str  # of its event
    case_id: str
    at: float


class Destination(Protocol):
    name: str

    async def send(self, delivery: Delivery) -> None:
        """Raises Undelivered."""


def _is_news(event: Event) -> bool:
    if event["type"] == "case.opened":
        return "submitted_at" in event  # any other caller had the result in its reply
    if event["type"] == "case.amended":
        return bool(event["final"])
    return event["type"] in NEWS


class Outbox:
    def __init__(self, store: Store, destination: Destination) -> None:
        self._store, self._destination = store, destination
        self.agenda = Agenda(store, destination.name, Delivery)
        self.follower = Follower(store, destination.name, self._collect)

    async def run(self) -> None:
        async with running(self.follower.run(), self._stay_known()):
            await self.agenda.work(self._deliver, _AT_ONCE)

    async def _stay_known(self) -> None:
        """Retention spares what is owed to the destinations that it knows of."""
        while True:
            with surviving(self.agenda.name):
                await self._store.commit(still_configured(self.agenda.name))
                await asyncio.sleep(_KNOWN_SECONDS)
            await asyncio.sleep(_SHORTEST_WAIT)

    async def _collect(self, events: list[str]) -> Change:
        owed = {
            debt_id(event["case_id"], event["type"]): Delivery(
                secrets.token_hex(16), event["type"], event["case_id"], event["at"]
            )
            for event in map(json.decode, filter(_may_be_news, events))
            if _is_news(event)
        }
        # A case that fails again takes the place of its earlier failure, if that is still owed.
        earlier = await self._store.get_many([self.agenda.key(item_id) for item_id in owed])
        plans = (
            self.agenda.plan(item_id, record.version if record else 0, delivery, delivery.at)
            for (item_id, delivery), record in zip(owed.items(), earlier, strict=True)
        )
        return Change.of(*plans)

    async def _deliver(self, item: Item[Delivery]) -> None:
        delivery = item.value
        try:
            await self._destination.send(delivery)
        except Unavailable:
            raise  # the store's fault, and it comes again as soon as the store does
        except Exception as error:
            if not isinstance(error, Undelivered):
                log_unexpected(error)
            why = error if isinstance(error, Undelivered) else "It could not be sent."
            # A share of its age: the waits grow geometrically, with no count to keep.
            now = time.time()
            wait = min(max((now - delivery.at) / 4, _SHORTEST_WAIT), _LONGEST_WAIT)
            log.warning("%s: %s Trying again in %.0f s.", self.agenda.name, why, wait)
            await self._store.commit(self.agenda.plan(item.id, item.version, delivery, now + wait))
            await asyncio.sleep(_SHORTEST_WAIT)  # or a long backlog would hammer a sick receiver
        else:
            await self._store.commit(self.agenda.strike(item.id, item.version))


def _may_be_news(text: str) -> bool:
    """Most events open a case whose caller had its reply, and need not be decoded."""
    return '"submitted_at":' in text or '"type":"case.opened"' not in text
