"""Everything that is fixed on the tuning split: temperature, guard, ladders and test plan."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from triagate.arrays import Array, Flags, Floats, finite_rows
from triagate.build import stopping
from triagate.build.labelled import Batch, Labelled
from triagate.build.progress import Progress
from triagate.bundle import Stage
from triagate.errors import SetupError
from triagate.pipeline.ladder import Networks, clear
from triagate.pipeline.policy import guarded, obstacles
from triagate.runtime.network import Network, Passes
from triagate.stats import certify
from triagate.stats.guard import GuardFit, fit_guard
from triagate.stats.outline import outline
from triagate.stats.split import Split
from triagate.tasks import Estimate, Tally, Task, task_for

_TEMPERATURE_VALUES = 2**22  # of output are plenty to fit one number on
_INVALID = "The model's outputs are NaN or infinite. Check [input] and its files."


@dataclass(frozen=True)
class Tuning:
    task: Task
    guard: GuardFit
    ladders: list[list[Stage]]  # in float32, and then any with stages in lower precision
    thresholds: Floats


class _Seen(NamedTuple):
    """What is kept of tuning cases after all their passes."""

    features: Floats
    outlines: Floats
    usable: Flags  # for the guard to learn from
    scores: Floats
    measures: Floats
    early_scores: Floats  # cases x rungs
    differs: Flags  # cases x rungs


@np.errstate(all="ignore")
def tune(
    networks: Networks, task: Task, data: Labelled, split: Split, exact: bool, progress: Progress
) -> Tuning:
    network, policy = networks["float32"], task.spec.policy
    # Few passes understate epistemic uncertainty, on which the threshold rule may set a limit.
    exact = exact or policy.rule == "threshold" or len(split.tuning) < stopping.MIN_CASES
    stops = [network.passes] if exact else stopping.candidate_passes(network.passes)

    batches = data.stream(split.tuning, progress, "Tuning")
    runs: Iterator[_Run] = (_Run(network, batch, stops) for batch in batches)
    task, sampled = _calibrate(task, runs, network.passes)
    parts = [_look(task, run, networks) for run in itertools.chain(sampled, runs)]
    seen = _Seen(*map(np.concatenate, zip(*parts, strict=True)))
    if seen.usable.sum() < 2:
        raise SetupError("The labelled cases are blank, or outside the scope in model.toml.")

    guard = fit_guard(seen.features[seen.usable], seen.outlines[seen.usable])
    acceptable = seen.scores <= task.loosest
    acceptable[seen.usable] &= guard.distances <= guard.cutoff
    plan = certify.plan(
        np.where(acceptable, seen.scores, np.inf),
        task.risks(seen.measures),
        len(split.certification),
        policy.confidence,
    )
    rungs = [
        stopping.Rung(passes, precision, seen.early_scores[:, n], seen.differs[:, n])
        for n, (precision, passes) in enumerate(itertools.product(networks, stops))
    ]
    del rungs[len(stops) - 1]  # the full run itself
    ladders = [
        stopping.choose_ladder(
            [rung for rung in rungs if rung.precision == precision and not exact],
            network.passes,
            seen.scores,
            plan.likely,
        )
        for precision in networks
    ]
    faster = [stages for stages in ladders if stages[0].precision != "float32"]
    return Tuning(task, guard, [ladders[0], *faster], plan.thresholds)


class _Run:
    """A batch's outputs, computed as they are read, in an order that passes through `stops`."""

    def __init__(self, network: Network, batch: Batch, stops: list[int]) -> None:
        self.batch, self.stops, self.passes = batch, stops, Passes(network, batch.tensors)
        self.outputs: Iterable[Floats] = (
            part for stop in stops for part in self.passes.advance(stop)
        )

    def peek(self, most: int) -> Floats:
        """The first passes, up to about `most` values. They stay in `outputs`."""
        parts, rest = [], iter(self.outputs)
        for part in rest:
            parts.append(part)
            if sum(part.size for part in parts) >= most:
                break
        self.outputs = itertools.chain(parts, rest)
        return np.concatenate(parts, axis=1)

    def estimates(self, task: Task) -> Iterator[Estimate]:
        tally: Tally | None = None
        for part in self.outputs:
            tally = task.tally(part) if tally is None else tally + task.tally(part)
            if tally.passes in self.stops:
                yield task.estimate(tally)


def _calibrate(task: Task, runs: Iterator[_Run], passes: int) -> tuple[Task, list[_Run]]:
    """The task with its temperature, and the runs that were taken from `runs` to fit it."""
    taken, parts = [], []
    truth: list[Array] = []
    for run in runs:
        taken.append(run)
        outputs = run.peek(_TEMPERATURE_VALUES if task.spatial else 2**62)
        valid = finite_rows(outputs)
        if valid.any():
            parts.append(outputs[valid])
            truth += itertools.compress(run.batch.truth, valid)
        if (parts and task.spatial) or sum(part.size for part in parts) >= _TEMPERATURE_VALUES:
            break
    if not parts:
        raise SetupError(_INVALID)
    outputs = np.concatenate(parts)
    if outputs.shape[1] == passes > 1 and not np.ptp(outputs, axis=1).any():
        raise SetupError("Every pass gives the same output, so there is nothing to compare.")
    return task_for(task.spec, task.tune(outputs, truth)), taken


def _look(task: Task, run: _Run, networks: Networks) -> _Seen:
    cases, truth = run.batch
    estimates = list(run.estimates(task))
    full, features = estimates[-1], run.passes.features
    for precision, network in networks.items():
        if precision != "float32":
            estimates += _Run(network, run.batch, run.stops).estimates(task)
    outlines = outline(run.batch.tensors)
    finite = finite_rows(features) & finite_rows(outlines)
    found = obstacles(task, full, cases, finite)
    return _Seen(
        features,
        outlines,
        np.isin(found, ["", task.bar]),
        guarded(full.score, found),
        task.measure(full, cases, truth),
        np.column_stack([np.where(clear(each, np.inf), each.score, np.inf) for each in estimates]),
        np.column_stack([task.differs(each, full) for each in estimates]),
    )
