"""Asynchronous cases: the input is made durable at once, and decided in its turn."""

import time

from msgspec.structs import replace

from triagate import cases
from triagate.bundle import Bundle
from triagate.cases import ROUTINE, Failure, Priority, Submission
from triagate.cases.records import ALLOWED_WAIT
from triagate.errors import NotFound, Overloaded, TriagateError, Unavailable
from triagate.review import Ledger
from triagate.serving.intake import Intake, check_repeat, digest_of
from triagate.serving.pool import WORKER_LOST
from triagate.store import Change, Item
from triagate.store.background import HOLD_SECONDS
from triagate.store.health import unavailable

MAX_PENDING = 100_000  # and as many again that are urgent
_REST_SECONDS = 60  # for a case that may be what gets workers killed


class Backlog:
    def __init__(self, intake: Intake, ledger: Ledger) -> None:
        self._intake, self._ledger = intake, ledger
        self._agenda, self._store, self._blobs = ledger.submissions, ledger.store, ledger.blobs

    def admit(self) -> None:
        if not self._store.healthy:
            raise unavailable()

    async def submit(
        self,
        caller: str,
        bundle: Bundle,
        content: bytes,
        idempotency_key: str | None,
        priority: Priority = ROUTINE,
    ) -> str:
        """The twin of `Intake.submit`. Returns the case's id once its input is on disk."""
        case_id = self._ledger.case_id(caller, idempotency_key)
        digest = await digest_of(content)
        submission = Submission(
            case_id, caller, bundle.name, time.time(), digest, priority=priority
        )
        while (version := await self.vacancy(submission)) is not None:
            if await self.hold(submission, version, content, Change([])):
                break
        return case_id

    async def vacancy(self, submission: Submission) -> int | None:
        """The version to hold it at. None if it is pending or decided already."""
        # In this order, since a case is stored before its submission is struck.
        item = await self._agenda.find(submission.id)
        if case := await self._ledger.find(submission.id):
            check_repeat(case.digest, case.result.model.name, submission.digest, submission.model)
            return None
        if item and item.value.blob:
            check_repeat(item.value.digest, item.value.model, submission.digest, submission.model)
            return None
        return item.version if item else 0

    async def has_failed(self, case_id: str) -> bool:
        item = await self._agenda.find(case_id)
        return bool(item and item.value.failure)

    async def hold(
        self, submission: Submission, version: int, content: bytes, alongside: Change
    ) -> bool:
        """Commit the input and `alongside` together. False if a record had moved on."""
        urgency = submission.priority.urgency
        if await self._agenda.size() >= MAX_PENDING * (1 if urgency == "routine" else 2):
            raise Overloaded("Too many asynchronous cases are waiting. Try again later.")
        blob = await self._blobs.put(content, self._agenda.key(submission.id))
        # Due since earlier, and so taken first.
        due = time.time() - ALLOWED_WAIT["routine"] + ALLOWED_WAIT[urgency]
        held = self._agenda.plan(submission.id, version, replace(submission, blob=blob), due)
        if not await self._store.commit(held + alongside):
            await self._blobs.delete(blob)
            return False
        self._agenda.wake()
        return True

    def failing(self, submission: Submission, version: int, error: TriagateError) -> Change:
        failed = replace(
            submission, blob=None, failure=Failure(error.code, str(error), time.time())
        )
        event = cases.encode(cases.failed(failed)).decode()
        return self._agenda.plan(failed.id, version, failed, None) + Change([], events=[event])

    async def run(self, at_once: int) -> None:
        await self._agenda.work(self._decide, at_once)

    async def _decide(self, item: Item[Submission]) -> None:
        submission, blob = item.value, item.value.blob
        assert blob, "only a held input is ever due"
        try:
            if not await self._ledger.find(item.id):
                self._intake.choose(submission.model)  # before the input is fetched
                await self._intake.decide(
                    item.id,
                    submission.caller,
                    submission.model,
                    await self._blobs.get(blob),
                    submission.digest,
                    submission.priority,
                    submission.at,
                )
        except (Unavailable, NotFound) as error:
            # No fault of the input's: it waits for another try, or another replica.
            if error.code == WORKER_LOST:
                due = time.time() + _REST_SECONDS
            elif error.code == "unknown_model" and submission.priority.urgency == "routine":
                # To the back, or a retired model's cases would keep all others from their turn.
                due = time.time() + HOLD_SECONDS
            else:
                raise
            await self._store.commit(self._agenda.plan(item.id, item.version, submission, due))
        except TriagateError as error:
            if await self._store.commit(self.failing(submission, item.version, error)):
                await self._blobs.delete(blob)
        else:
            await self._blobs.delete(blob)
            await self._store.commit(self._agenda.strike(item.id, item.version))
