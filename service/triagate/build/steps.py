"""The steps of `triagate build`, in order."""

from contextlib import closing
from pathlib import Path

from triagate.build.draft import drafting
from triagate.build.filling import fill_bundle
from triagate.build.labelled import Labelled
from triagate.build.progress import Progress
from triagate.build.trained_on import recorded, unseen
from triagate.build.wording import describe_split
from triagate.bundle import Bundle, Precision, Seen, open_bundle
from triagate.bundle.folder import own_files
from triagate.datasets import open_samples
from triagate.datasets.export_mark import refuse_export
from triagate.errors import SetupError
from triagate.methods import compile_network
from triagate.runtime.device import Device
from triagate.spec import Spec, read_spec
from triagate.stats.split import Split
from triagate.tasks import task_for

MIN_PATIENTS = 6  # two for tuning, which is the least that the guard can be fitted on


def build(
    model_toml: str | Path,
    data: str | Path,
    out: str | Path,
    *,
    split: str | None = None,
    exact: bool = False,
    precision: Precision | None = None,
    force: bool = False,
    device: Device = "auto",
    progress: Progress | None = None,
) -> Bundle:
    """Compile, tune and certify a model. The bundle appears at `out` whole, or not at all.

    `exact` runs every pass on every case, in float32. Otherwise INT8 is tried on a CPU and float16
    on a GPU, and kept if clearly faster. A `precision` that is given is kept at any speed, if it
    holds quality. `force` replaces a bundle that is already at `out`.
    """
    model_toml, out = Path(model_toml), Path(out)
    if (own := own_files(out)) and not force:
        raise SetupError(f"{out} is already a bundle. Choose another --out, or add --force.")
    if out.exists() and (not out.is_dir() or {file.name for file in out.iterdir()} - own):
        raise SetupError(f"{out} holds files that are not a bundle's. Choose another --out.")

    spec, progress = read_spec(model_toml), progress or Progress()
    refuse_export(Path(data))
    samples = open_samples(Path(data), spec, split, labelled=True)
    with drafting(out, replacing=bool(own)) as draft, closing(Labelled()) as labelled:
        plan = compile_network(spec, model_toml.parent, draft)
        for file, member in zip(spec.model.files, plan.members, strict=True):
            if not member.batched:
                progress.say(f"{file} will run one case at a time: its graph cannot be batched.")
        labelled.read(samples, task_for(spec), progress)
        parts = _split(labelled, spec, model_toml.parent, progress)
        seen = _seen(labelled, spec, model_toml.parent)
        fill_bundle(draft, spec, plan, labelled, parts, seen, exact, precision, device, progress)
    return open_bundle(out)


def _split(data: Labelled, spec: Spec, source: Path, progress: Progress) -> Split:
    rows = unseen(
        [source / file for file in spec.model.files], data.patients, data.digests, data.repeats
    )
    if trained_on := len(data.digests) - len(rows):
        progress.say(f"{trained_on:,} cases are left out: the model was trained on their patients.")
    split = data.split(rows)
    if (patients := len(split.tuning) + len(split.certification)) < MIN_PATIENTS:
        raise SetupError(
            f"The data has {patients} distinct patients. A bundle needs {MIN_PATIENTS}, and a "
            "certificate needs hundreds."
        )
    progress.say(describe_split(spec, len(rows), split, any(data.patients)))
    return split


def _seen(data: Labelled, spec: Spec, source: Path) -> Seen:
    trained = recorded(source / file for file in spec.model.files)
    return Seen.of(spec.input.kind, set(data.digests) - trained, trained)
