"""Trying a ladder in reduced precision, and keeping it only if it is safe and clearly faster."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from triagate.arrays import Floats, Rows
from triagate.build import stopping
from triagate.build.labelled import Labelled
from triagate.build.tuning import Tuning
from triagate.bundle import Precision, Stage, Trial
from triagate.pipeline.ladder import Networks
from triagate.runtime.loading import NetworkPlan
from triagate.runtime.network import Network, Passes
from triagate.runtime.tiled import windows
from triagate.spec import InputSpec
from triagate.stats.outline import outline

# A second ladder costs memory and start-up time, and clocks are noisy.
_CLEAR_GAIN = 1.15
_STAGE_SECONDS = 25e-6  # of Python, per case in a small batch
_TIMED_CASES, _TIMINGS = 8, 5
# A model under both of these is mostly overhead, and one over the last cannot be calibrated.
_LEAST_BYTES, _LEAST_WIDTH, _MOST_WIDTH = 2**16, 2**16, 2**23
# How far thinning may move a network's outputs before it is refitted, as a share of their spread.
_THINNING_ERRORS = (0.11, 0.23)
# Every case meets these members. Only unclear ones meet the others, and they need precision.
_THINNED_MEMBERS = 2
_SAMPLE_CASES, _SAMPLE_VALUES = 256, 2**26
# Of the altered cases that float32 finds this far past its cut-off, 99% must be unfamiliar still.
_PLAINLY_UNFAMILIAR, _MISSES_ALLOWED = 1.25, 0.01


class Unsuited(Exception):
    """Why a model stays in float32."""


def sample_tensors(data: Labelled, rows: Rows, plan: NetworkPlan, spec: InputSpec) -> Floats:
    """The first cases, as the model meets them: a tile of each, where it takes tiles."""
    count = np.clip(_SAMPLE_VALUES // max(_width(plan), int(np.prod(spec.shape))), 1, _SAMPLE_CASES)
    tensors = []
    for turn, row in enumerate(rows[:count]):
        tensor = data.batch(row[None]).cases[0].tensor
        if spec.tile:
            tiles = windows(tensor.shape[1:], spec.tile, spec.overlap)
            tensor = tensor[:, *tiles[turn % len(tiles)]].copy()
        tensors.append(tensor)
    return np.array(tensors)


def with_int8(plan: NetworkPlan, folder: Path, sample: Floats, forced: bool) -> list[NetworkPlan]:
    """Writes the INT8 graphs: whole, and thinned where that saves work. Raises Unsuited."""
    members = [member for member in plan.members if member.runtime == "onnx"]
    if not members:
        raise Unsuited("only ONNX models are quantised")
    size = sum(file.stat().st_size for file in folder.glob("member*.onnx"))
    if size < _LEAST_BYTES and _width(plan) < _LEAST_WIDTH and not forced:
        raise Unsuited("the model is too small to gain from it")
    if _width(plan) > _MOST_WIDTH:
        raise Unsuited("the model's tensors are too large to calibrate; tiles would make them fit")
    from triagate.methods.onnx.quantising import quantise_member

    try:
        forms = [
            quantise_member(member, folder, sample, _THINNING_ERRORS * (turn < _THINNED_MEMBERS))
            for turn, member in enumerate(members)
        ]
    except OSError:
        raise
    except Exception as error:  # ONNX Runtime's errors share no other base
        raise Unsuited(f"its graph could not be quantised ({type(error).__name__})") from None
    whole = [first for first, *_ in forms]
    if whole == members:
        raise Unsuited("it has no layer with fixed float32 weights before its last")
    thinned = (list(each) for each in zip(*forms[:_THINNED_MEMBERS], strict=True))
    candidates = [whole, *(each + whole[len(each) :] for each in thinned if each[0] != whole[0])]
    return [plan.model_copy(update={"int8": each}) for each in candidates]


def fastest(
    precision: Precision,
    candidates: Sequence[Networks],
    tunings: Sequence[Tuning],
    portable: stopping.Fitted,
    sample: Floats,
    forced: bool,
) -> tuple[int, list[Stage], Trial]:
    """Which candidate gains most, and its ladder. All but the first are thinned.

    If none will do, raises the first's Unsuited.
    """
    suited, reasons = [], []
    for turn, (networks, tuning) in enumerate(zip(candidates, tunings, strict=True)):
        try:
            suited.append((turn, *_try(precision, networks, tuning, portable, sample, forced)))
        except Unsuited as reason:
            reasons.append(reason)
    if not suited:
        raise reasons[0]
    turn, stages, trial = max(suited, key=lambda each: each[2].gain or 0)
    return turn, stages, trial.model_copy(update={"thinned": turn > 0})


def _try(
    precision: Precision,
    networks: Networks,
    tuning: Tuning,
    portable: stopping.Fitted,
    sample: Floats,
    forced: bool,
) -> tuple[list[Stage], Trial]:
    """The cheapest ladder that begins in `precision`, and its gain. Raises Unsuited."""
    if precision not in tuning.guards:
        raise Unsuited("the model overflows in it")
    rungs, full = tuning.rungs[precision], tuning.rungs["float32"][-1]
    fits = stopping.ladders(rungs, full, tuning.plan.ends, by_score=True)
    if not (fits := [fit for fit in fits if fit.stages[0].precision == precision]):
        raise Unsuited("it changed too many answers on the tuning split")
    costs = _measure(networks, sample[:_TIMED_CASES], [rung.passes for rung in rungs])
    best = min(fits, key=lambda fit: fit.cost(costs))
    gain = portable.cost(costs) / best.cost(costs)
    if gain < _CLEAR_GAIN and not forced:
        raise Unsuited(f"it is not clearly faster ({gain:.2f} times the speed of float32)")
    if not _guard_holds(precision, networks, tuning, sample):
        raise Unsuited("it made unfamiliar inputs look familiar")
    exact = costs.passes["float32", full.passes] + costs.stage
    return best.stages, Trial(
        precision=precision,
        gain=round(gain, 2),
        gain_over_exact=round(exact / best.cost(costs), 2),
        finished=round(1 - best.shares[-1], 4),
    )


def _width(plan: NetworkPlan) -> int:
    return max(max(member.trunk_width, member.head_width) for member in plan.members)


def _measure(networks: Networks, tensors: Floats, stops: Sequence[int]) -> stopping.Costs:
    """The least of several timings. On a CPU they count this thread's work, and no other's."""
    clock = time.perf_counter if networks["float32"].device == "cuda" else time.thread_time
    timings: dict[Precision, list[list[float]]] = {precision: [] for precision in networks}
    for _ in range(_TIMINGS):
        for precision, network in networks.items():
            run, times = Passes(network, tensors), [clock()]
            for stop in stops:
                for _outputs in run.advance(stop):
                    pass
                times.append(clock())
            timings[precision].append(np.diff(times).tolist())
    passes: Mapping[tuple[Precision, int], float] = {
        (precision, stop): float(seconds) / len(tensors)
        for precision, rows in timings.items()
        for stop, seconds in zip(stops, np.min(rows, axis=0).cumsum(), strict=True)
    }
    return stopping.Costs(passes, _STAGE_SECONDS)


@np.errstate(all="ignore")
def _guard_holds(precision: Precision, networks: Networks, tuning: Tuning, sample: Floats) -> bool:
    """Clipping at the ends of a range can make a strange input's features look ordinary."""
    cases, low, high = sample[:32], sample.min(), sample.max()
    middle = cases.mean()
    alterations = [
        low + high - cases,
        np.clip(middle + 3 * (cases - middle), low, high),
        np.where(cases > middle, high, low),
        np.roll(cases, 1, axis=1),
        np.roll(cases, cases.shape[-1] // 2, axis=-1),
        (cases + cases[::-1]) / 2,
    ]
    beyond: dict[Precision, Floats] = {}
    for each in ("float32", precision):
        guard = tuning.guards[each]
        distances = [
            guard.familiar.distance(_features(networks[each], tensors), outline(tensors))
            for tensors in alterations
        ]
        beyond[each] = np.concatenate(distances) / guard.cutoff
    plain = beyond["float32"] > _PLAINLY_UNFAMILIAR
    return bool((beyond[precision][plain] <= 1).sum() <= _MISSES_ALLOWED * plain.sum())


def _features(network: Network, tensors: Floats) -> Floats:
    run = Passes(network, tensors)
    next(run.advance(1))
    return run.features
