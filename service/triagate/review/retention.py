"""Removing images and cases once they are old enough.

It follows the log at a distance, so a new case pays nothing for it and a round costs only what has
come of age. A case is looked at when its last event does. An open one is passed over, since the
event that closes it will bring it up again.
"""

import time
from itertools import takewhile
from typing import Any, Literal

from msgspec import Struct, json
from msgspec.structs import replace

from triagate import cases
from triagate.cases import Case, Entry
from triagate.cases.indexes import filed
from triagate.cases.notes import entry
from triagate.cases.records import INPUT
from triagate.review.debts import Debts, source_key
from triagate.review.ledger import Ledger, case_key, file_key
from triagate.store import Change, Follower, Record, Write
from triagate.store.sweep import discarding

ACTOR = "(retention)"
DAY = 86400
_CLOSING = {"case.opened", "case.failed", "case.reviewed", "case.amended", "case.truth"}
_PAGE = 1000


class _Step(Struct, frozen=True):
    type: str
    at: float
    case_id: str = ""


class _Opening(Struct):
    stratum: Any = None  # of a case that goes to a reader


_decode_step = json.Decoder(_Step).decode


class Retention:
    def __init__(self, ledger: Ledger, what: Literal["images", "cases"], days: float) -> None:
        self._ledger, self._store, self._what, self._seconds = (
            ledger,
            ledger.store,
            what,
            days * DAY,
        )
        self._follower = Follower(ledger.store, f"retention/{what}", self._fold, self._ripe)
        self._spared = f"spared/{what}"  # an index of steps that are old enough, and were owed

    async def run_once(self) -> None:
        await self._follower.catch_up()
        start = 0
        while page := await self._store.page(self._spared, start, _PAGE):
            change, spared = await self._judge([_decode_step(member) for member, _ in page])
            gone = [Entry(self._spared, *each) for each in page if each[0] not in spared]
            if gone and not await self._store.commit(change + Change([], drop=gone)):
                return
            start += len(page) - len(gone)

    async def _ripe(self, page: list[tuple[str, str]]) -> list[tuple[str, str]]:
        known_to, now = (await Debts.now(self._store)).known_to, time.time()

        def ripe(event: tuple[str, str]) -> bool:
            # One from a clock that ran far ahead is spared, and does not hold up all the rest.
            age = now - _decode_step(event[1]).at
            return int(event[0]) <= known_to and not -DAY < age < self._seconds

        return list(takewhile(ripe, page))

    async def _fold(self, events: list[str]) -> Change:
        steps = [
            step
            for text in events
            if (step := _decode_step(text)).type in _CLOSING and self._concerns(step, text)
        ]
        change, spared = await self._judge(steps)
        return change + Change([], put=[Entry(self._spared, member, 0) for member in spared])

    def _concerns(self, step: _Step, text: str) -> bool:
        if self._what == "cases" or step.type not in ("case.opened", "case.failed"):
            return True
        return step.type == "case.opened" and json.decode(text, type=_Opening).stratum is not None

    async def _judge(self, steps: list[_Step]) -> tuple[Change, set[str]]:
        """What to remove, and the steps to look at again."""
        steps = list(dict.fromkeys(steps))
        store, ids = self._store, [step.case_id for step in steps]
        records = await store.get_many([case_key(each) for each in ids])
        submissions = await store.get_many([self._ledger.submissions.key(each) for each in ids])
        owed = await (await Debts.now(store)).among(ids)
        doomed: list[tuple[Case, int]] = []
        changes, spared = [], set()
        for step, record, submission in zip(steps, records, submissions, strict=True):
            waits = step.case_id in owed or time.time() - step.at < self._seconds
            if step.type == "case.failed":
                if not waits:
                    changes.append(await self._without_failure(step))
            elif record and _is_closed_by(case := cases.decode(record.value), step):
                # While its submission stands, a case that is gone would be decided again.
                if not (waits := waits or await self._is_pending(step, submission)):
                    doomed.append((case, record.version))
            else:
                continue
            if waits:
                spared.add(json.encode(step).decode())
        return Change.of(*changes, await self._removing(doomed)), spared

    async def _is_pending(self, step: _Step, submission: Record | None) -> bool:
        item = await self._ledger.submissions.find(step.case_id) if submission else None
        return bool(item and item.value.blob)

    async def _without_failure(self, step: _Step) -> Change:
        submissions = self._ledger.submissions
        item = await submissions.find(step.case_id)
        if not (item and item.value.failure and item.value.failure.at == step.at):
            return Change([])
        event = entry(ACTOR, "case.removed", case_id=item.id, model=item.value.model)
        struck = submissions.strike(item.id, item.version) + Change([], events=[event])
        return struck + await self._deleting([source_key(item.id)])

    async def _removing(self, doomed: list[tuple[Case, int]]) -> Change:
        """Masks are results, and stay for as long as their case."""
        whole = self._what == "cases"
        writes, events, keys, blobs = [], [], [], []
        for case, version in doomed:
            gone = {name for name in case.files if whole or name == INPUT}
            if not (whole or gone):
                continue
            blobs += [blob for name in gone if (blob := case.files[name])]
            keys += [file_key(case.id, name) for name in gone if not case.files[name]]
            if whole:
                keys.append(source_key(case.id))  # left if the PACS was taken out of the site file
                value = None
            else:
                files = {name: blob for name, blob in case.files.items() if name not in gone}
                left = replace(case, files=files, images_removed_at=time.time())
                value = cases.encode(left).decode()
            writes.append(Write(case_key(case.id), version, value))
            kind = "case.removed" if whole else "case.images_removed"
            events.append(entry(ACTOR, kind, case_id=case.id, model=case.result.model))
        drop = [place for case, _ in doomed if whole for place in filed(case)]
        return Change(writes, drop, events=events) + await self._deleting(keys) + discarding(blobs)

    async def _deleting(self, keys: list[str]) -> Change:
        found = zip(keys, await self._store.get_many(keys), strict=True)
        return Change([Write(key, record.version, None) for key, record in found if record])


def _is_closed_by(case: Case, step: _Step) -> bool:
    if case.needs_reader:
        return False
    if not case.history:
        return (step.type, step.at) == ("case.opened", case.created_at)
    return (step.type, step.at) == (case.history[-1].type, case.history[-1].at)
