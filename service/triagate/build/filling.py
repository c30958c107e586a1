"""Tuning and certifying a compiled model's ladders, and sealing them into its folder."""

from functools import cache
from pathlib import Path

from triagate.build import reduced, stopping
from triagate.build.certification import certify_ladder
from triagate.build.labelled import Labelled
from triagate.build.probe_files import probe_files
from triagate.build.progress import Progress
from triagate.build.tuning import tune
from triagate.bundle import Manifest, Precision, Seen, Trial, seal
from triagate.methods.laplace import add_posteriors
from triagate.pipeline import probes
from triagate.pipeline.ladder import Networks
from triagate.runtime.device import Device, core_count
from triagate.runtime.loading import NetworkPlan, load_network
from triagate.runtime.network import Network
from triagate.spec import Spec
from triagate.stats.split import Split
from triagate.tasks import task_for


def fill_bundle(
    folder: Path,
    spec: Spec,
    plan: NetworkPlan,
    data: Labelled,
    split: Split,
    seen: Seen,
    exact: bool,
    precision: Precision | None,
    device: Device,
    progress: Progress,
) -> None:
    """Without `precision`, the one that suits the device is tried, and kept if it is faster."""

    def load(plan: NetworkPlan, precision: Precision, threads: int = core_count()) -> Network:
        return load_network(plan, spec, folder, device, threads, precision)

    _remove(folder, "*-int8.onnx", "guard-*", "probes*", "reference-*")  # of an earlier tuning
    plan, task = plan.model_copy(update={"int8": []}), task_for(spec)
    if spec.uncertainty.method == "laplace":
        batches = data.stream(split.tuning, progress, "Fitting Laplace")
        members = load(plan, "float32").members[: len(plan.members)]
        plan = add_posteriors(plan, members, task, ((b.tensors, b.truth) for b in batches), folder)
    networks: dict[Precision, Network] = {"float32": load(plan, "float32")}

    on_gpu, forced = networks["float32"].device == "cuda", precision is not None
    tried: Precision = precision or ("float16" if on_gpu else "int8")
    sample = cache(lambda: reduced.sample_tensors(data, split.tuning, plan, spec.input))
    trial, plans = None, []
    if not exact and tried != "float32":
        try:
            _check_suited(spec, split, tried, on_gpu)
            plans = reduced.with_int8(plan, folder, sample(), forced) if tried == "int8" else [plan]
        except reduced.Unsuited as reason:
            trial = Trial(precision=tried, refused=str(reason))
    candidates = [(tried, load(each, tried)) for each in plans]

    # Few passes understate epistemic uncertainty, on which the threshold rule may set a limit.
    whole = exact or spec.policy.rule == "threshold" or len(split.tuning) < stopping.MIN_CASES
    stops = [plan.passes] if whole else stopping.candidate_passes(plan.passes)
    tuning, *tunings = tune([*networks.items(), *candidates], task, data, split, stops, progress)
    *early, full = tuning.rungs["float32"]
    fits = stopping.ladders(early, full, tuning.plan.ends, spec.policy.rule == "certified")
    portable = min(fits, key=lambda fit: fit.cost(stopping.Costs.counted(stops)))
    certified = [certify_ladder(networks, portable.stages, tuning, data, split, progress)]

    if candidates:
        # A worker on a CPU has one thread, and so should what is timed.
        baseline = load(plan, "float32", 1) if tried == "int8" else networks["float32"]
        timed: list[Networks] = [
            {"float32": baseline, tried: load(each, tried, 1) if tried == "int8" else network}
            for each, (_, network) in zip(plans, candidates, strict=True)
        ]
        try:
            # Only the one that wins on the tuning split ever meets the certification split.
            best, stages, trial = reduced.fastest(tried, timed, tunings, portable, sample(), forced)
            both = networks | dict([candidates[best]])
            faster = certify_ladder(both, stages, tunings[best], data, split, progress)
            if faster.ladder.certificate.threshold is None:
                raise reduced.Unsuited("it could not be certified")
            certified.append(faster)
            plan, networks = plans[best], both
        except reduced.Unsuited as reason:
            trial = Trial(precision=tried, refused=str(reason))
    used = {name for member in plan.int8 for name in (member.trunk, member.head)}
    _remove(folder, *{file.name for file in folder.glob("*-int8.onnx")} - used)

    probes.record(folder, probe_files(spec.input), spec.input, networks)
    ladders = [each.ladder for each in certified]
    manifest = Manifest(spec=spec, network=plan, exact=exact, ladders=ladders, trial=trial)
    seal(folder, manifest, certified, seen)


def _check_suited(spec: Spec, split: Split, precision: Precision, on_gpu: bool) -> None:
    if spec.policy.rule != "certified":
        raise reduced.Unsuited(f"the {spec.policy.rule} rule has no certificate to check it by")
    if len(split.tuning) < stopping.MIN_CASES:
        raise reduced.Unsuited(f"it takes {stopping.MIN_CASES} tuning cases to show it harmless")
    if precision == "int8" and on_gpu:
        raise reduced.Unsuited("it runs on a CPU, so build with --device cpu")


def _remove(folder: Path, *patterns: str) -> None:
    for pattern in patterns:
        for file in folder.glob(pattern):
            file.unlink()
