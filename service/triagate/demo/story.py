"""The monitor at work: healthy traffic, a shift, and the audits catching it."""

import asyncio
import random
from collections.abc import Sequence
from dataclasses import dataclass

from triagate.cases import Case
from triagate.monitor.report import Report, report
from triagate.serving.service import Service

_READERS = ("simulated-1", "simulated-2", "simulated-3")
_ROUND = 100
_MOST_ROUNDS = 150
_LEFT_WAITING = 5


@dataclass(frozen=True)
class Shift:
    title: str
    contents: Sequence[bytes]
    labels: Sequence[int]


class Story:
    """`labels` has the class of each case that the model has had so far, by its id."""

    def __init__(self, service: Service, model: str, labels: dict[str, int]) -> None:
        self._service, self._bundle, self._labels = service, service.bundles[model], labels
        self._random = random.Random(0)

    async def tell(self, shift: Shift) -> None:
        print("  Readers are simulated here: they answer with the data set's labels.")
        before = await self._read_all()
        print(f"  They have read the deferred cases and the audits. {_standing(before)}")
        print(f"  Now the traffic shifts to {shift.title}, resampled ...", flush=True)
        now, audits, accepted, wrong = before, 0, 0, 0
        for _ in range(_MOST_ROUNDS):
            for case in await self._send(shift, _ROUND):
                if case.result.decision == "accept" and case.result.prediction:
                    accepted, audits = accepted + 1, audits + case.audit
                    wrong += case.result.prediction["label"] != self._truth(case)
            alarmed, now = now.drift_alarm, await self._read_all()
            sent = f"After {now.cases - before.cases:,} cases"
            if now.drift_alarm and not alarmed:
                signs = ", ".join(name for name, sign in now.drift.items() if sign.alarm)
                print(f"  {sent}: drift alarm ({signs}). Audits rise to {now.audit_rate:.0%}.")
            if now.paused:
                break
        outcome = "PAUSED, and every case goes to review" if now.paused else "not paused yet"
        print(f"  {sent} and {audits:,} audits: {outcome}.")
        print(f"  In truth {wrong:,} of the {accepted:,} accepted since the shift were wrong.")
        await self._send(shift, _LEFT_WAITING)

    async def _send(self, shift: Shift, count: int) -> list[Case]:
        rows, submit = (
            self._random.choices(range(len(shift.labels)), k=count),
            self._service.intake.submit,
        )
        cases = await asyncio.gather(
            *(submit("admin", self._bundle, shift.contents[row], None) for row in rows)
        )
        self._labels |= {case.id: shift.labels[row] for case, row in zip(cases, rows, strict=True)}
        return cases

    async def _read_all(self) -> Report:
        service = self._service
        for reader in _READERS:
            while case := await service.queue.claim(reader, self._bundle.name):
                assert case.lease
                answer = {"label": self._truth(case)}
                await service.queue.read(case, reader, case.lease.token, answer, can_peek=False)
        await service.watch.catch_up()
        return await report(
            self._bundle, service.ladder(self._bundle.name), service.watch, service.ledger
        )

    def _truth(self, case: Case) -> str:
        return self._bundle.manifest.spec.classes[self._labels[case.id]]


def _standing(now: Report) -> str:
    drift = "A drift alarm" if now.drift_alarm else "No drift alarm"
    return f"{drift}, and {'a' if now.paused else 'no'} pause."
