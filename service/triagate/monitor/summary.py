"""All that is kept of one bundle's traffic. Its size does not grow with the number of cases."""

import math
import time
from collections.abc import Sequence
from typing import Self

from msgspec import Struct, field
from msgspec.structs import replace

from triagate.bundle import Bundle
from triagate.cases import ModelId
from triagate.cases.sampling import Stratum, named
from triagate.monitor.audits import FALSE_PAUSE_AUDITS, Audits
from triagate.monitor.cohorts import Cohorts
from triagate.monitor.drift import Drift, signs_of
from triagate.monitor.events import Logged, announcement

FORMAT = 1
MONITOR = "(monitor)"  # as an actor; no key can have this name
_PATIENCE_SECONDS = 3 * 24 * 3600


class Pause(Struct, frozen=True):
    at: float
    by: str


class Summary(Struct, kw_only=True):
    format: int = FORMAT
    model: ModelId
    limit: float | None  # the certified error. Without one there is no bound to break
    drifts: dict[str, Drift]  # by ladder, since each measures on a scale of its own
    ladder: str = "float32"  # of the latest case
    blind: bool = True  # False if readers correct the model's mask, so that no read can be
    cohorts: Cohorts = field(default_factory=Cohorts)
    audits: Audits = field(default_factory=Audits)
    # Seeing the model's answer hides its errors, so those that are found still count against it.
    # They are kept apart, or their agreement would dilute the blind audits.
    steered: Audits = field(default_factory=Audits)
    miss_limits: dict[str, float] = {}  # by class
    misses: dict[str, Audits] = {}  # by class, with blind and steered reads apart as above
    disputed_at: float | None = None  # of the first dispute since any was settled
    evidence: float = 0.0
    pause: Pause | None = None
    changed_at: float | None = None  # when the audits or a drift alarm last showed a change
    compared: int = 0  # cases that two people answered
    agreed: int = 0

    @classmethod
    def of(cls, bundle: Bundle) -> Self:
        policy = bundle.manifest.spec.policy
        limit = policy.max_error if policy.rule == "certified" else None
        model = ModelId(bundle.name, bundle.version)
        return cls(
            model=model,
            limit=limit,
            drifts={ladder.name: Drift.of(bundle, ladder) for ladder in bundle.manifest.ladders},
            blind=not policy.correct_mask,
            miss_limits=policy.max_miss_rate,
        )

    @property
    def drift(self) -> Drift:
        return self.drifts[self.ladder]

    def take(self, events: Sequence[Logged], false_alarm_cases: int) -> list[str]:
        """Take in this bundle's next events. Returns those that the monitor adds to the log."""
        news = []
        opened = [event for event in events if event.type == "case.opened"]
        for ladder, drift in self.drifts.items():
            own = [event for event in opened if event.ladder == ladder]
            if own and drift.take(signs_of(own), false_alarm_cases):
                self.changed_at = time.time()
                news.append(announcement("model.drifted", self.model, MONITOR, signs=drift.alarmed))
        self.ladder = opened[-1].ladder if opened else self.ladder
        audited = False
        for event in events:
            if stratum := event.stratum:
                if not self.blind:
                    event = replace(event, counts=bool(event.answer))
                self.cohorts.take(event, stratum)
                if event.agreed is not None:
                    self.compared, self.agreed = self.compared + 1, self.agreed + event.agreed
                if event.type == "case.disputed":
                    self.disputed_at = self.disputed_at or event.at
                elif event.disputed:
                    self.disputed_at = None
                if self.limit and stratum.accepted and event.type != "case.opened":
                    self._audit(event, self.audits if stratum.blind else self.steered)
                    audited = True
                if self.miss_limits and stratum.drawn and event.type != "case.opened":
                    self._audit_misses(event, stratum)
                    audited = True
        if audited and self.limit:
            bounds = [(self.audits, self.limit), (self.steered, self.limit)]
            for key, audits in self.misses.items():
                bounds.append((audits, self.miss_limits[key.partition(":")[2]]))
            stuck = events[-1].at - (self.disputed_at or math.inf) > _PATIENCE_SECONDS
            self.evidence = max(audits.weigh(limit, stuck) for audits, limit in bounds)
            if self.evidence >= FALSE_PAUSE_AUDITS and not self._paused_by_audits:
                # It replaces an admin's pause, or they would resume without knowing.
                self.changed_at, self.pause = time.time(), None
                news += self.set_paused(True, MONITOR)
        return news

    def set_paused(self, paused: bool, actor: str) -> list[str]:
        """Ending a pause by audits forgets their evidence, or the next would pause it again."""
        if paused == bool(self.pause):
            return []
        if self._paused_by_audits:
            self.audits, self.steered, self.misses, self.evidence = Audits(), Audits(), {}, 0.0
            self.disputed_at = None
        self.pause = Pause(time.time(), actor) if paused else None
        return [announcement("model.paused" if paused else "model.resumed", self.model, actor)]

    @property
    def _paused_by_audits(self) -> bool:
        return self.pause is not None and self.pause.by == MONITOR

    def _audit_misses(self, event: Logged, stratum: Stratum) -> None:
        """Cases that drew the audit flag, accepted or not, are a fair sample of each true class."""
        for name in self.miss_limits:
            key = f"{'blind' if stratum.blind else 'steered'}:{name}"
            audits = self.misses.setdefault(key, Audits())
            would_miss = stratum.accepted and name not in stratum.predicted
            if event.type != "case.disputed":
                audits.settle(event.case_id, would_miss if name in named(event.answer) else None)
            elif would_miss and name in named(event.answer):
                audits.dispute(event.case_id)

    @staticmethod
    def _audit(event: Logged, audits: Audits) -> None:
        if event.type == "case.disputed":
            audits.dispute(event.case_id)
        else:
            audits.settle(event.case_id, event.contradicts if event.answer else None)
