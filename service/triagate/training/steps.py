"""The steps of `triagate train`, in order."""

import hashlib
from contextlib import closing
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from triagate.arrays import Rows
from triagate.build import trained_on
from triagate.build.draft import drafting
from triagate.build.labelled import Labelled
from triagate.build.progress import Progress
from triagate.datasets import open_samples
from triagate.errors import SetupError
from triagate.tasks import task_for
from triagate.training.describing import describe, summary
from triagate.training.model_toml import render
from triagate.training.recipe import Recipe

HOLD_OUT = 0.4
MIN_CASES = 4


@dataclass(frozen=True)
class Trained:
    model_toml: Path
    cases: int
    held_out: int  # cases of the same data that are left for `build`


def train(
    data: str | Path,
    out: str | Path,
    recipe: Recipe | None = None,
    *,
    split: str | None = None,
    progress: Progress | None = None,
) -> Trained:
    """Write a model and its model.toml. The folder appears at `out` whole, or not at all."""
    if not all(map(find_spec, ["torch", "onnxscript"])):
        raise SetupError('Training needs torch. Install it with: pip install ".[torch]"')
    out, recipe, progress = Path(out), recipe or Recipe(), progress or Progress()
    with drafting(out) as draft, closing(Labelled()) as labelled:
        if out.exists() and (not out.is_dir() or any(out.iterdir())):
            raise SetupError(f"{out} already exists. Choose another --out.")
        counts = _fill(draft, Path(data), split, recipe, labelled, progress)
    return Trained(out / "model.toml", *counts)


def _fill(
    folder: Path,
    data: Path,
    split: str | None,
    recipe: Recipe,
    labelled: Labelled,
    progress: Progress,
) -> tuple[int, int]:
    spec = describe(data, split, recipe)
    progress.say(summary(spec))
    labelled.read(open_samples(data, spec, split, labelled=True), task_for(spec), progress)
    share = (0 if split else HOLD_OUT) if recipe.hold_out is None else recipe.hold_out
    rows = _training_rows(labelled, share)
    if len(rows) < MIN_CASES:
        raise SetupError(f"Training needs {MIN_CASES} cases, and {data} leaves it {len(rows)}.")

    from triagate.training.loop import train_member

    for number, file in enumerate(spec.model.files):
        train_member(folder / file, recipe.seed + number, spec, recipe, labelled, rows, progress)
        trained_on.record(folder / file, (labelled.digests[row] for row in rows))
    (folder / "model.toml").write_text(render(spec), encoding="utf-8")
    return len(rows), len(labelled.digests) - len(rows)


def _training_rows(labelled: Labelled, held_out: float) -> Rows:
    """Whole patients, chosen by hash: every run on one data set leaves the same ones out."""
    keys = [
        hashlib.sha256(patient.encode() if patient else digest).digest()
        for patient, digest in zip(labelled.patients, labelled.digests, strict=True)
    ]
    distinct = sorted(set(keys))
    chosen = set(distinct[round(held_out * len(distinct)) :])
    return np.flatnonzero([key in chosen for key in keys])
