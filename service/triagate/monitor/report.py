"""How a served model is doing, for people and for Prometheus. It is read from the store."""

import asyncio
import math
import time
from datetime import datetime

import numpy as np
from msgspec import Struct

from triagate.bundle import Bundle, Ladder
from triagate.cases import moment
from triagate.cases.indexes import case_id_of, queue_of
from triagate.monitor import cohorts
from triagate.monitor.audits import FALSE_PAUSE_AUDITS
from triagate.monitor.drift import Sign
from triagate.monitor.estimates import CONFIDENCE, Group, estimate
from triagate.monitor.summary import MONITOR
from triagate.monitor.watch import Watch
from triagate.review import Ledger
from triagate.stats.alarms import shift
from triagate.stats.sequence import coverage_floor
from triagate.store.halving import first_where
from triagate.tasks import task_for

_FEWEST_RECENT = 30  # a histogram of fewer cases differs from any reference
_MOST_OVERDUE = 10_000  # SQLite reaches a place in an index by counting up to it


class Paused(Struct):
    cause: str  # audits, admin, or monitor_stalled
    at: datetime | None = None
    by: str | None = None


class Histogram(Struct):
    """Shares of cases. A bin ends at its edge, and the last has none."""

    alarm: bool
    shift: float
    edges: list[float]
    reference: list[float]
    recent: list[float]


class Waiting(Struct):
    depth: int
    overdue: int
    age_seconds: float  # of the case that is due first


class Report(Struct, kw_only=True):
    name: str
    version: str
    cases: int
    paused: Paused | None
    audit_rate: float
    usual_audit_rate: float
    max_error: float | None
    coverage_target: float
    coverage_floor: float | None
    confidence: float = CONFIDENCE
    blind: bool  # False: readers saw the model's masks, so the figures flatter it
    groups: list[Group]
    labels: dict[str, int]
    pause_evidence: float  # pauses at 1
    false_pause_audits: int = FALSE_PAUSE_AUDITS
    agreement: float
    second_reads: int
    drift_alarm: bool
    drift_alarms: int
    false_alarm_cases: int
    drift: dict[str, Histogram]
    queue: Waiting


async def report(bundle: Bundle, ladder: Ladder, watch: Watch, ledger: Ledger) -> Report:
    _, summary = await watch.summary(bundle.version)
    spec, drift = bundle.manifest.spec, summary.drift
    policy, task, pause = spec.policy, task_for(spec), summary.pause
    paused = None if watch.trusted else Paused("monitor_stalled")
    if pause:
        paused = Paused("audits" if pause.by == MONITOR else "admin", moment(pause.at), pause.by)
    rows = summary.cohorts.total(read_only=False).get(cohorts.ALL, {}).values()
    totals = np.sum([[0] * cohorts.COLUMNS, *rows], axis=0).tolist()
    # Other tasks' promises are about findings or pixels, and not about whole cases.
    by_case = task.exclusive and not task.spatial
    floor = coverage_floor(policy.coverage, ladder.certificate.certification_cases)
    table = summary.cohorts.total(read_only=True)
    return Report(
        name=bundle.name,
        version=bundle.version,
        cases=sum(each.cases for each in summary.drifts.values()),
        paused=paused,
        audit_rate=watch.orders(bundle.version).audit_rate,
        usual_audit_rate=policy.audit_rate,
        max_error=summary.limit,
        coverage_target=policy.coverage,
        coverage_floor=floor if by_case else None,
        blind=summary.blind,
        groups=await asyncio.to_thread(estimate, table, policy.audit_rate),
        labels={
            "settled": totals[cohorts.RIGHT] + totals[cohorts.WRONG],
            "waiting": totals[cohorts.WAITING],
            "disputed": totals[cohorts.DISPUTED],
            "unusable": totals[cohorts.UNUSABLE],
        },
        pause_evidence=min(summary.evidence / FALSE_PAUSE_AUDITS, 1.0),
        agreement=summary.agreed / summary.compared if summary.compared else math.nan,
        second_reads=summary.compared,
        drift_alarm=bool(drift.alarmed),
        drift_alarms=sum(each.alarms for each in summary.drifts.values()),
        false_alarm_cases=watch.false_alarm_cases,
        drift={name: _histogram(sign, name in drift.alarmed) for name, sign in drift.signs.items()},
        queue=await _waiting(ledger, bundle.name),
    )


def _histogram(sign: Sign, alarm: bool) -> Histogram:
    reference, recent = np.array(sign.reference), np.array(sign.recent)
    gap = shift(recent, reference) if recent.sum() >= _FEWEST_RECENT else math.nan
    shares = ((counts / (counts.sum() or 1)).tolist() for counts in (reference, recent))
    return Histogram(alarm, gap, sign.edges, *shares)


async def _waiting(ledger: Ledger, model: str) -> Waiting:
    store, queue, now = ledger.store, queue_of(model), time.time()
    depth, first = await store.count(queue), await store.page(queue, 0, 1)
    if not first:
        return Waiting(0, 0, 0.0)

    async def is_in_time(place: int) -> bool:
        return all(due >= now for _, due in await store.page(queue, place, 1))

    # The queue is in order of due time.
    most = min(depth, _MOST_OVERDUE) if first[0][1] < now else 0
    overdue = await first_where(is_in_time, 0, most)
    case = await ledger.get(case_id_of(first[0][0]))
    return Waiting(depth, overdue, max(now - case.created_at, 0.0))
