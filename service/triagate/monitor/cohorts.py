"""Counts of labels, by when their cases arrived. Hard cases come back late, so a cohort enters the
estimates only when it and all before it have nearly all been read.
"""

import math
from bisect import bisect_right
from itertools import takewhile

from msgspec import Struct

from triagate.cases.sampling import Stratum, named
from triagate.monitor.events import Logged

ALL = "all:"  # a group is its kind, a colon and a name
# The columns of a row of counts. A label that counts is right or wrong, and covered or missed.
WAITING, DISPUTED, UNUSABLE, RIGHT, WRONG, COVERED, MISSED = range(COLUMNS := 7)

_SIZE, _MOST_COHORTS, _UNREAD_SHARE = 25, 12, 0.1

Row = list[int]
Table = dict[str, dict[str, Row]]  # by group, and then by stratum: "deferred", or the audit rate


class Cohort(Struct):
    start: float
    table: Table = {}
    due: int = 0
    unread: int = 0

    def absorb(self, other: Cohort) -> None:
        self.due, self.unread = self.due + other.due, self.unread + other.unread
        for group, rows in other.table.items():
            for key, row in rows.items():
                self._row(group, key)[:] = map(sum, zip(self._row(group, key), row, strict=True))

    def add(self, stratum: Stratum, changes: dict[int, int], groups: list[str]) -> None:
        key = repr(stratum.chance) if stratum.accepted else "deferred"
        for group in groups:
            row = self._row(group, key)
            for column, change in changes.items():
                row[column] += change

    def _row(self, group: str, key: str) -> Row:
        return self.table.setdefault(group, {}).setdefault(key, [0] * COLUMNS)


class Cohorts(Struct):
    cohorts: list[Cohort] = []
    newest: float = 0.0

    def take(self, event: Logged, stratum: Stratum) -> None:
        groups = [ALL, *(f"predicted:{name}" for name in stratum.predicted)]
        if stratum.site:
            groups.append(f"site:{stratum.site}")
        if event.type == "case.opened":
            self._make_room()
            self.newest = max(self.newest, stratum.opened_at)
        place = bisect_right(self.cohorts, stratum.opened_at, key=lambda cohort: cohort.start)
        cohort = self.cohorts[place - 1]
        if event.type == "case.opened":
            cohort.due += 1
            changes = {WAITING: 1}
        elif event.type == "case.disputed":
            changes = {WAITING: -1, DISPUTED: 1}
        else:
            label = {WRONG if event.contradicts else RIGHT: 1} if event.counts else {UNUSABLE: 1}
            if event.counts:
                label |= {} if event.covered is None else {COVERED if event.covered else MISSED: 1}
                cohort.add(stratum, label, [f"true:{name}" for name in named(event.answer)])
            changes = label | {DISPUTED if event.disputed else WAITING: -1}
        cohort.add(stratum, changes, groups)
        cohort.unread += changes.get(WAITING, 0)

    def total(self, read_only: bool) -> Table:
        total = Cohort(0.0)
        for cohort in takewhile(lambda cohort: not read_only or _is_read(cohort), self.cohorts):
            total.absorb(cohort)
        return total.table

    def _make_room(self) -> None:
        cohorts = self.cohorts
        if cohorts and cohorts[-1].due < _SIZE:
            return
        while len(cohorts) > 1 and not cohorts[0].unread and not cohorts[1].unread:
            cohorts[0].absorb(cohorts.pop(1))
        if len(cohorts) >= _MOST_COHORTS:
            first = min(range(len(cohorts) - 1), key=lambda n: cohorts[n].due + cohorts[n + 1].due)
            cohorts[first].absorb(cohorts.pop(first + 1))
        # Past every case so far, so that a case's later events find the cohort that it is in.
        cohorts.append(Cohort(math.nextafter(self.newest, math.inf) if cohorts else 0.0))


def _is_read(cohort: Cohort) -> bool:
    return cohort.unread <= _UNREAD_SHARE * cohort.due
