"""What the tuning split fixes: temperature and test plan, and each precision's guard and rungs."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from triagate.arrays import Array, Flags, Floats, Rows, finite_rows
from triagate.build.labelled import Labelled
from triagate.build.progress import Progress
from triagate.build.stopping import Rung
from triagate.bundle import Precision
from triagate.errors import SetupError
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
    plan: certify.Plan
    guards: dict[Precision, GuardFit]
    rungs: dict[Precision, list[Rung]]  # the last in float32 is the full run


class _Seen(NamedTuple):
    """What is kept of tuning cases. Rungs and precisions run along axis 1."""

    features: Floats
    outlines: Floats
    usable: Flags  # for the guard to learn from
    scores: Floats
    measures: Floats
    rung_scores: Floats
    nearness: Floats
    agreed: Flags
    regret: Floats


@np.errstate(all="ignore")
def tune(
    networks: Sequence[tuple[Precision, Network]],
    task: Task,
    data: Labelled,
    split: Split,
    stops: list[int],
    progress: Progress,
) -> list[Tuning]:
    """The first network is the float32 one. Each gets a tuning, for a ladder that begins on it."""
    full, *reduced = (network for _, network in networks)
    batches = progress.track(data.batches(split.tuning), "Tuning")
    runs: Iterator[_Run] = (_Run(full, data, rows, stops) for rows in batches)
    task, sampled = _calibrate(task, data, runs, full.passes)
    parts = []
    for run in itertools.chain(sampled, runs):
        others = [_Run(network, data, run.rows, stops) for network in reduced]
        parts.append(_look(task, data, [run, *others]))
    seen = _Seen(*map(np.concatenate, zip(*parts, strict=True)))
    fitted = np.flatnonzero(seen.usable)
    if len(fitted) < 2:
        raise SetupError("The labelled cases are blank, or outside the scope in model.toml.")

    found = []
    columns: list[Array] = [seen.rung_scores, seen.nearness, seen.agreed, seen.regret]
    for turn, (precision, _) in enumerate(networks):
        guard = {}
        # Half precision may overflow where float32 does not.
        if np.isfinite(features := seen.features[fitted, turn]).all():
            guard[precision] = fit_guard(features, seen.outlines[fitted])
        own = [
            Rung(passes, precision, *(column[:, n] for column in columns))
            for n, passes in enumerate(stops, start=turn * len(stops))
        ]
        found.append((guard, {precision: own}))
    guards, rungs = found[0]
    acceptable = seen.scores <= task.loosest
    acceptable[fitted] &= guards["float32"].distances <= guards["float32"].cutoff
    plan = certify.plan(
        np.where(acceptable, seen.scores, np.inf),
        task.risks(seen.measures),
        len(split.certification),
        task.spec.policy.confidence,
    )
    return [Tuning(task, plan, guards | guard, rungs | own) for guard, own in found]


class _Run:
    """A batch's outputs, computed as they are read, in an order that passes through `stops`."""

    features: Floats

    def __init__(self, network: Network, data: Labelled, rows: Rows, stops: list[int]) -> None:
        self.rows, self._stops = rows, stops
        self._outputs: Iterable[Floats] = self._compute(network, data)

    def peek(self, most: int) -> Floats:
        """The first passes, up to about `most` values. They are read again by `estimates`."""
        parts, rest = [], iter(self._outputs)
        for part in rest:
            parts.append(part)
            if sum(part.size for part in parts) >= most:
                break
        self._outputs = itertools.chain(parts, rest)
        return np.concatenate(parts, axis=1)

    def estimates(self, task: Task) -> Iterator[Estimate]:
        tally: Tally | None = None
        for part in self._outputs:
            tally = task.tally(part) if tally is None else tally + task.tally(part)
            if tally.passes in self._stops:
                yield task.estimate(tally)

    def _compute(self, network: Network, data: Labelled) -> Iterator[Floats]:
        """Once it ends, the inputs are let go."""
        passes = Passes(network, data.batch(self.rows).tensors)
        for stop in self._stops:
            yield from passes.advance(stop)
        self.features = passes.features


def _calibrate(
    task: Task, data: Labelled, runs: Iterator[_Run], passes: int
) -> tuple[Task, list[_Run]]:
    """The task with its temperature, and the runs that were taken from `runs` to fit it."""
    taken, parts, values = [], [], 0
    truth: list[Array] = []
    for run in runs:
        taken.append(run)
        outputs = run.peek(_TEMPERATURE_VALUES if task.spatial else 2**62)
        valid = finite_rows(outputs)
        if valid.any():
            parts.append(outputs[valid])
            truth += itertools.compress(data.batch(run.rows).truth, valid)
            values += parts[-1].size
        if (parts and task.spatial) or values >= _TEMPERATURE_VALUES:
            break
    if not parts:
        raise SetupError(_INVALID)
    sample: Floats = np.concatenate(parts)
    if sample.shape[1] == passes > 1 and not np.ptp(sample, axis=1).any():
        raise SetupError("Every pass gives the same output, so there is nothing to compare.")
    return task_for(task.spec, task.tune(sample, truth)), taken


def _look(task: Task, data: Labelled, runs: list[_Run]) -> _Seen:
    """`runs` has one for each network."""
    by_precision = [list(run.estimates(task)) for run in runs]
    full, estimates = by_precision[0][-1], list(itertools.chain(*by_precision))
    batch = data.batch(runs[0].rows)
    outlines = outline(batch.tensors)
    finite = finite_rows(runs[0].features) & finite_rows(outlines)
    found = obstacles(task, full, batch.cases, finite)
    return _Seen(
        np.stack([run.features for run in runs], axis=1),
        outlines,
        np.isin(found, ["", task.bar]),
        guarded(full.score, found),
        task.measure(full, *batch),
        np.column_stack([np.where(each.barred, np.inf, each.score) for each in estimates]),
        np.column_stack([task.nearness(each) for each in estimates]),
        np.column_stack([each.agreed for each in estimates]),
        np.column_stack([task.regret(each, full) for each in estimates]),
    )
