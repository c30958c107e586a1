"""`triagate recalibrate`: the same network, tuned and certified again on live audited cases."""

import asyncio
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from triagate import inputs
from triagate.build.draft import drafting
from triagate.build.filling import fill_bundle
from triagate.build.labelled import Labelled
from triagate.build.progress import Progress
from triagate.build.steps import MIN_PATIENTS
from triagate.build.trained_on import same_cases
from triagate.build.wording import describe_split
from triagate.bundle import Bundle, open_bundle
from triagate.cases import INPUT, Case, moment
from triagate.datasets.sample import Sample, from_files
from triagate.errors import SetupError
from triagate.inputs import kept
from triagate.monitor.following import load
from triagate.pipeline import Gate
from triagate.review.ledger import Ledger, open_ledger
from triagate.review.random_sample import random_sample
from triagate.runtime.device import Device, core_count
from triagate.spec import Spec
from triagate.store.folder import make_private
from triagate.tasks import task_for

_SPREAD_SECONDS = 2.0  # by when every replica uses the new audit rate


def recalibrate(
    bundle: Path,
    out: Path,
    state: Path,
    redis_url: str | None,
    since: float | None,
    device: Device,
    progress: Progress,
    blobs: str | None = None,
) -> Bundle:
    """Nothing changes in the service: the new bundle counts only once someone serves it."""
    old = open_bundle(bundle)
    if out.exists():
        raise SetupError(f"{out} exists. Choose another --out.")
    if not redis_url and not state.is_dir():
        raise SetupError(f"{state} does not exist. Give the service's --state.")

    async def gather(folder: Path) -> tuple[list[Case], list[Sample]]:
        async with open_ledger(state, redis_url, blobs, create=False) as ledger:
            cases = await _choose(ledger, old, since, progress)
            await ledger.note_reading("cases.recalibrated", old.name, [case.id for case in cases])
            return cases, [await _sample(ledger, case, old.manifest.spec, folder) for case in cases]

    with drafting(out) as draft, closing(Labelled()) as data:
        make_private(state)
        with tempfile.TemporaryDirectory(dir=state) as copies:  # they are patient data
            cases, samples = asyncio.run(gather(Path(copies)))
            data.read(samples, task_for(old.manifest.spec), progress)
            _check_replay(old, cases, data, device, progress)
            _certify(old, data, draft, device, progress)
    return open_bundle(out)


async def _choose(
    ledger: Ledger, old: Bundle, since: float | None, progress: Progress
) -> list[Case]:
    if (found := await load(ledger.store, old.version)) is None:
        raise SetupError(f"{old.path} was never served with this --state and --redis-url.")
    if since is None and (changed_at := found[1].changed_at):
        # A mix of the traffic before and after a change would certify neither.
        since = changed_at + _SPREAD_SECONDS
        progress.say(f"Using cases since the last alarm, at {moment(since):%Y-%m-%d %H:%M:%S} UTC.")
    sample = await random_sample(ledger, old.version, since or 0.0)
    # Their tags, which ruled them out, are not kept.
    cases = [case for case in sample.cases if "out_of_scope" not in case.result.reasons]
    told = (
        f"{len(cases):,} labelled cases, each drawn with a chance of {sample.rate:.0%}. Left out: "
        f"{sample.unusable:,} with no blind answer, and {sample.later:,} from the first that "
        "still waits for a reader."
    )
    if len(cases) < MIN_PATIENTS:
        raise SetupError(f"A certificate needs hundreds of cases. There are {told}")
    progress.say(told)
    return cases


async def _sample(ledger: Ledger, case: Case, spec: Spec, folder: Path) -> Sample:
    assert case.verdict
    file = folder / case.id
    file.write_bytes(kept.show(await ledger.file(case, INPUT), spec.input)[0])
    label: Any
    ((kind, label),) = case.verdict.answer.items()
    if kind == "findings":
        label = np.isin(spec.classes, label).astype(float)
    elif kind == "mask":
        file.with_suffix(".mask").write_bytes(await ledger.file(case, label))
        label = partial(
            lambda path: inputs.decode_mask(path.read_bytes()), file.with_suffix(".mask")
        )
    return from_files([file], spec, label)


def _check_replay(
    old: Bundle, cases: Sequence[Case], data: Labelled, device: Device, progress: Progress
) -> None:
    """What is certified must be what is served, and a reader's copy may have been windowed."""
    now: list[float | None] = []
    then: list[float | None] = []
    for ladder in {case.result.ladder for case in cases}:  # each has a guard of its own
        rows = np.flatnonzero([case.result.ladder == ladder for case in cases])
        gate = Gate(old, device, core_count(), ladder)
        batches = data.stream(rows, progress, "Replaying")
        now += [each.result.distance for batch in batches for each in gate.decide(batch.cases)]
        then += [cases[row].result.distance for row in rows.tolist()]
    alike = np.isclose(np.array(now, float), np.array(then, float), rtol=0.02, equal_nan=True)
    if (differing := int((~alike).sum())) > len(cases) / 100:
        raise SetupError(
            f"The kept copies of {differing:,} of {len(cases):,} inputs do not give the results "
            "that their originals did. Run `triagate build` on the original files."
        )


def _certify(old: Bundle, data: Labelled, draft: Path, device: Device, progress: Progress) -> None:
    manifest, seen = old.manifest, old.seen()
    trained = seen.find(data.digests)[1]
    trained &= same_cases(int(trained.sum()), len(seen.trained), data.repeats)
    rows = np.flatnonzero(~trained)
    split = data.split(rows)
    if (distinct := len(split.tuning) + len(split.certification)) < MIN_PATIENTS:
        raise SetupError(f"Only {distinct} of the cases are distinct and new to the model.")
    progress.say(describe_split(manifest.spec, len(rows), split, False))
    for name in manifest.files:
        shutil.copyfile(old.path / name, draft / name)
    seen = seen.also([data.digests[row] for row in rows])
    plan = manifest.network.model_copy(update={"posteriors": [], "link": "none"})
    fill_bundle(
        draft, manifest.spec, plan, data, split, seen, manifest.exact, None, device, progress
    )
