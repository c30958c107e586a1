"""The steps of `triagate build`, in order."""

import shutil
import uuid
from contextlib import closing
from pathlib import Path

from triagate.build.certification import run_certification
from triagate.build.labelled import Labelled
from triagate.build.probe_files import probe_files
from triagate.build.progress import Progress
from triagate.build.tuning import tune
from triagate.build.wording import describe_split
from triagate.bundle import Bundle, Guard, Manifest, open_bundle, seal
from triagate.bundle.folder import MANIFEST
from triagate.datasets import open_samples
from triagate.errors import SetupError
from triagate.methods import compile_network
from triagate.pipeline import probes
from triagate.runtime.device import Device, core_count
from triagate.runtime.loading import load_network
from triagate.spec import read_spec
from triagate.tasks import task_for

MIN_PATIENTS = 6  # two for tuning, which is the least that the guard can be fitted on


def build(
    model_toml: str | Path,
    data: str | Path,
    out: str | Path,
    *,
    split: str | None = None,
    exact: bool = False,
    force: bool = False,
    device: Device = "auto",
    progress: Progress | None = None,
) -> Bundle:
    """Compile, tune and certify a model. The bundle appears at `out` whole, or not at all.

    `exact` runs every pass on every case. `force` replaces a bundle that is already at `out`.
    """
    model_toml, out = Path(model_toml), Path(out)
    if (out / MANIFEST).exists():
        if not force:
            raise SetupError(f"{out} is already a bundle. Choose another --out, or add --force.")
        own = {MANIFEST, *open_bundle(out).manifest.files}
    else:
        own = set()
    if out.exists() and (not out.is_dir() or {file.name for file in out.iterdir()} - own):
        raise SetupError(f"{out} holds files that are not a bundle's. Choose another --out.")

    draft = out.resolve().with_name(f".draft-{uuid.uuid4().hex}")
    try:
        draft.mkdir(parents=True)
        with closing(Labelled()) as labelled:
            _fill(
                draft,
                model_toml,
                Path(data),
                split,
                labelled,
                exact,
                device,
                progress or Progress(),
            )
        if own:
            shutil.rmtree(out)
        draft.replace(out)
    except OSError as error:
        raise SetupError(f"Cannot use {error.filename or out}: {error.strerror}.") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return open_bundle(out)


def _fill(
    folder: Path,
    model_toml: Path,
    data: Path,
    part: str | None,
    labelled: Labelled,
    exact: bool,
    device: Device,
    progress: Progress,
) -> None:
    spec = read_spec(model_toml)
    task = task_for(spec)
    samples = open_samples(data, spec, part, labelled=True)
    plan = compile_network(spec, model_toml.parent, folder)
    for file, member in zip(spec.model.files, plan.members, strict=True):
        task.check_shape(member.output_shape, file)
        if not member.batched:
            progress.say(f"{file} will run one case at a time, since its graph cannot be batched.")

    labelled.read(samples, task, progress)
    split = labelled.split()
    if (patients := len(split.tuning) + len(split.certification)) < MIN_PATIENTS:
        raise SetupError(
            f"{data} has {patients} distinct patients. A bundle needs {MIN_PATIENTS}, and a "
            "certificate needs hundreds."
        )
    progress.say(describe_split(spec, len(samples), split, labelled.knows_patients))

    network = load_network(plan, folder, device, core_count())
    tuning = tune(network, task, labelled, split, exact, progress)
    batches = labelled.stream(split.certification, progress, "Certifying")
    certificate, calibration = run_certification(network, tuning, batches, len(split.tuning))

    probes.record(folder, probe_files(spec.input), spec.input, network)
    manifest = Manifest(
        spec=spec,
        network=plan,
        ladder=tuning.ladder,
        calibration=calibration,
        guard=Guard(cutoff=tuning.guard.cutoff, cost=tuning.guard.cost),
        certificate=certificate,
    )
    seal(folder, manifest, tuning.guard.familiar)
