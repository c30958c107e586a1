"""The same cases through the same pipeline, damaged. A good gate accepts fewer, and no worse."""

import math

import numpy as np

from triagate import inputs
from triagate.build.progress import Progress
from triagate.evaluate import measures
from triagate.evaluate.cohort import Cohort
from triagate.evaluate.damage import conditions, damaged, damaged_row
from triagate.evaluate.findings import Stress
from triagate.evaluate.judges import Judge
from triagate.evaluate.observed import Observer
from triagate.pipeline import Gate
from triagate.spec import InputSpec
from triagate.stats.intervals import share

CLEAN = ("none", 0.0)


def usual_count(spec: InputSpec) -> int:
    """Each case is run 13 times, so large inputs get fewer."""
    return min(500, max(20, 2**21 // math.prod(spec.shape)))


def stress(
    gate: Gate, judge: Judge, cohort: Cohort, count: int, progress: Progress
) -> list[Stress]:
    if not count:
        return []
    spec, data = gate.spec.input, cohort.labelled
    chosen = np.sort(np.random.default_rng(0).permutation(len(cohort.rows))[:count])
    rows, table = cohort.rows[chosen], spec.kind == "table"
    spread = (
        np.std([cohort.samples[row].decode().values for row in rows], axis=0) if table else None
    )
    observers = {condition: Observer(judge) for condition in [CLEAN, *conditions(spec)]}
    for batch in progress.track(data.batches(rows), "Damaging cases"):
        clean, truths = data.batch(batch)
        cases: dict[tuple[str, float], list[inputs.Prepared]] = {each: [] for each in observers}
        cases[CLEAN] = clean
        for row in batch:
            decoded, random = cohort.samples[row].decode(), np.random.default_rng(row)
            for condition in conditions(spec):
                worse = (
                    damaged(decoded, condition, spec, random)
                    if spread is None
                    else damaged_row(decoded, condition[1], spread, random)
                )
                cases[condition].append(inputs.prepare(worse, spec))
        for condition, observer in observers.items():
            observer.add(gate.decide(cases[condition]), truths)

    found = []
    for (kind, level), observer in observers.items():
        seen = observer.finish(cohort.patients[chosen])
        figures = measures.gate(seen) | {"coverage": share(seen.marks.held, seen.patients)}
        found.append(Stress(kind, level, len(rows), figures))
    return found
