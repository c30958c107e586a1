"""Everything that is fixed on the tuning split: temperature, guard, ladder and test plan."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from triagate.arrays import Array, Flags, Floats
from triagate.build.labelled import Labelled
from triagate.build.progress import Progress
from triagate.build.spool import Spool
from triagate.build.stopping import Rung, candidate_passes, choose_ladder
from triagate.bundle import Stage
from triagate.errors import SetupError
from triagate.pipeline.policy import guarded
from triagate.runtime.network import Network, Passes
from triagate.stats import certify
from triagate.stats.guard import GuardFit, fit_guard
from triagate.stats.outline import outline
from triagate.stats.split import Split
from triagate.tasks import Task, task_for


@dataclass(frozen=True)
class Tuning:
    task: Task
    guard: GuardFit
    ladder: list[Stage]
    thresholds: Floats


class _Outputs:
    """Every pass of the tuning cases that have valid outputs, computed once."""

    def __init__(self) -> None:
        self._outputs, self._truths = Spool(), Spool()
        self.features: list[Floats] = []
        self.outlines: list[Floats] = []
        self.blank: list[Flags] = []
        self.vary = False

    def add(self, network: Network, tensors: Floats, blank: Flags, truth: Array) -> None:
        run = Passes(network, tensors)
        parts = [part for stop in candidate_passes(network.passes) for part in run.advance(stop)]
        outputs = np.concatenate(parts, axis=1)
        valid = np.isfinite(outputs).all(axis=(1, 2)) & np.isfinite(run.features).all(axis=1)
        if valid.any():
            self._outputs.append(outputs[valid])
            self._truths.append(truth[valid])
            self.features.append(run.features[valid])
            self.outlines.append(outline(tensors[valid]))
            self.blank.append(blank[valid])
            self.vary |= bool(np.ptp(outputs[valid], axis=1).any())

    def __iter__(self) -> Iterator[tuple[Floats, Array]]:
        return ((self._outputs[n], self._truths[n]) for n in range(len(self.features)))

    def close(self) -> None:
        self._outputs.close()
        self._truths.close()


def tune(
    network: Network, task: Task, data: Labelled, split: Split, exact: bool, progress: Progress
) -> Tuning:
    with closing(_Outputs()) as outputs:
        for batch in data.stream(split.tuning, progress, "Tuning"):
            outputs.add(network, *batch)
        if sum(map(len, outputs.features)) < 2:
            raise SetupError(
                "The model's outputs are NaN or infinite. Check [input] and its files."
            )
        if network.passes > 1 and not outputs.vary:
            raise SetupError("Every pass gives the same output, so there is nothing to compare.")
        task = task_for(task.spec, task.tune(outputs))
        rungs, scores, measures = _replay(task, outputs, candidate_passes(network.passes))

    guard = fit_guard(np.concatenate(outputs.features), np.concatenate(outputs.outlines))
    gated = guarded(scores, guard.distances, np.concatenate(outputs.blank), guard.cutoff)
    plan = certify.plan(
        np.where(gated <= task.loosest, gated, np.inf),
        task.risks(measures),
        len(split.certification),
        task.spec.policy.confidence,
    )
    ladder = choose_ladder(rungs[-1:] if exact else rungs, scores, plan.likely)
    return Tuning(task, guard, ladder, plan.thresholds)


def _replay(task: Task, outputs: _Outputs, stops: list[int]) -> tuple[list[Rung], Floats, Floats]:
    """How each case looks after each number of passes, and the full run's scores and measures."""
    early_scores, differs, scores, measures = [], [], [], []
    for batch, truth in outputs:
        tally = task.tally(batch[:, : stops[0]])
        estimates = [task.estimate(tally)]
        for stop in stops[1:]:
            tally += task.tally(batch[:, tally.passes : stop])
            estimates.append(task.estimate(tally))
        full = estimates[-1]
        early_scores.append([np.where(early.agreed, early.score, np.inf) for early in estimates])
        differs.append([task.differs(early, full) for early in estimates])
        scores.append(full.score)
        measures.append(task.measure(full, truth))
    rungs = list(map(Rung, stops, np.hstack(early_scores), np.hstack(differs)))
    return rungs, np.concatenate(scores), np.concatenate(measures)
