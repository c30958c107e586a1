"""Noting who saw and changed what, and sealing the log a moment behind its writers."""

import asyncio
import logging
import time

from triagate.audit import touched
from triagate.audit.chain import HEAD_KEY, SEAL_EVERY, Head, seal_key, stored, stored_form
from triagate.cases.notes import entry
from triagate.errors import Unavailable
from triagate.review import Ledger
from triagate.store import Change, Follower, Write
from triagate.store.background import running, surviving

log = logging.getLogger(__name__)

_REPEAT_SECONDS = 60
_ANNOUNCE_SECONDS = 600
_PATIENCE_SECONDS = 30


class Trail:
    def __init__(self, ledger: Ledger) -> None:
        self.store = ledger.store
        self._follower = Follower(ledger.store, "trail", self._seal)
        self._seen: set[tuple[object, ...]] = set()
        self._seen_since = time.monotonic()

    async def note(self, actor: str, action: str, **facts: object) -> None:
        """Returns once it is on disk. Call it first, so that nothing is shown unrecorded."""
        await self.store.commit(Change([], events=[entry(actor, action, **facts)]))

    async def saw(self, actor: str, case_id: str, part: str, **facts: str | bool) -> None:
        """Like `note`, but a client that polls one unchanged case is noted once a minute."""
        if time.monotonic() - self._seen_since > _REPEAT_SECONDS:
            self._seen, self._seen_since = set(), time.monotonic()
        if (look := (actor, case_id, part, *facts.values())) not in self._seen:
            await self.note(actor, "case.seen", case_id=case_id, part=part, **facts)
            self._seen.add(look)

    async def run(self) -> None:
        async with running(self._announce()):
            await self._follower.run()

    async def head(self) -> Head:
        """Waits until every event that was committed before this call is in the chain."""
        newest, until = await self.store.last_event(), time.monotonic() + _PATIENCE_SECONDS
        while unread := await self._follower.next_unread():
            if int(unread[0]) > newest:
                break
            if time.monotonic() > until:
                raise Unavailable("The audit trail is catching up. Try again.", "trail_behind")
            if not await self._follower.step():  # another replica is at it
                await asyncio.sleep(0.05)
        return (await stored(self.store, HEAD_KEY))[1]

    async def _seal(self, events: list[str]) -> Change:
        version, head = await stored(self.store, HEAD_KEY)
        writes = await touched.additions(self.store, events)
        for event in events:
            head = head.after(event.encode())
            if head.number % SEAL_EVERY == 0:
                writes.append(Write(seal_key(head.number), 0, stored_form(head)))
        return Change([*writes, Write(HEAD_KEY, version, stored_form(head))])

    async def _announce(self) -> None:
        """A head in a log that is shipped elsewhere is out of reach of whoever holds the store."""
        last = Head()
        while True:
            with surviving("trail"):
                if (head := (await stored(self.store, HEAD_KEY))[1]) != last:
                    log.info("The audit trail's head.", extra={"facts": {"head": str(head)}})
                    last = head
            await asyncio.sleep(_ANNOUNCE_SECONDS)
