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

    def load(precision: Precision, threads: int = core_count()) -> Network:
        return load_network(plan, spec, folder, device, threads, precision)

    _remove(folder, "*-int8.onnx", "guard-*", "probes*", "reference-*")  # of an earlier tuning
    plan, task = plan.model_copy(update={"int8": []}), task_for(spec)
    if spec.uncertainty.method == "laplace":
        batches = data.stream(split.tuning, progress, "Fitting Laplace")
        members = load("float32").members[: len(plan.members)]
        plan = add_posteriors(plan, members, task, ((b.tensors, b.truth) for b in batches), folder)
    networks: dict[Precision, Network] = {"float32": load("float32")}

    on_gpu, forced = networks["float32"].device == "cuda", precision is not None
    tried: Precision = precision or ("float16" if on_gpu else "int8")
    sample = cache(lambda: reduced.sample_tensors(data, split.tuning, plan, spec.input))
    trial = None
    if not exact and tried != "float32":
        try:
            _check_suited(spec, split, tried, on_gpu)
            if tried == "int8":
                plan = reduced.with_int8(plan, folder, sample(), forced)
            networks[tried] = load(tried)
        except reduced.Unsuited as reason:
            trial = Trial(precision=tried, refused=str(reason))

    # Few passes understate epistemic uncertainty, on which the threshold rule may set a limit.
    whole = exact or spec.policy.rule == "threshold" or len(split.tuning) < stopping.MIN_CASES
    stops = [plan.passes] if whole else stopping.candidate_passes(plan.passes)
    tuning = tune(networks, task, data, split, stops, progress)
    *early, full = tuning.rungs["float32"]
    fits = stopping.ladders(early, full, tuning.plan.likely, spec.policy.rule == "certified")
    portable = min(fits, key=lambda fit: fit.cost(stopping.Costs.counted(stops)))
    certified = [certify_ladder(networks, portable.stages, tuning, data, split, progress)]

    if len(networks) > 1:
        try:
            # A worker on a CPU has one thread, and so should what is timed.
            timed = {each: load(each, 1) for each in networks} if tried == "int8" else networks
            stages, trial = reduced.try_ladder(tried, timed, tuning, portable, sample(), forced)
            faster = certify_ladder(networks, stages, tuning, data, split, progress)
            if faster.ladder.certificate.threshold is None:
                raise reduced.Unsuited("it could not be certified")
            certified.append(faster)
        except reduced.Unsuited as reason:
            trial = Trial(precision=tried, refused=str(reason))
            del networks[tried]
    if "int8" not in networks:
        _remove(folder, "*-int8.onnx")
        plan = plan.model_copy(update={"int8": []})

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
