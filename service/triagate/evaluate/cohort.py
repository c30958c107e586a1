"""The cases on which bundles are judged: the same for all, and new to every one."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from triagate.arrays import Flags, Rows
from triagate.build.labelled import Labelled
from triagate.build.progress import Progress
from triagate.build.trained_on import same_cases
from triagate.bundle import Bundle
from triagate.datasets import Sample, open_samples
from triagate.errors import SetupError
from triagate.evaluate.findings import Census
from triagate.spec import Spec
from triagate.tasks import task_for


@dataclass(frozen=True)
class Cohort:
    """The data as one bundle reads it."""

    samples: list[Sample]
    labelled: Labelled
    rows: Rows  # of those two: the cases that count
    patients: Rows  # a number for each of `rows`


def gather(
    bundles: Sequence[Bundle],
    data: Path,
    split: str | None,
    by: Sequence[str],
    stack: ExitStack,
    progress: Progress,
) -> tuple[list[Cohort], Census]:
    read = []
    for bundle in bundles:
        spec = _grouped(bundle.manifest.spec, by)
        samples = open_samples(data, spec, split, labelled=True)
        labelled = stack.enter_context(closing(Labelled()))
        labelled.read(samples, task_for(spec), progress)
        read.append((samples, labelled))
    if len({len(samples) for samples, _ in read}) > 1:
        raise SetupError(f"These bundles find different cases in {data}. Evaluate them apart.")

    calibrated, trained = np.zeros((2, len(read[0][0])), dtype=bool)
    for bundle, (_, labelled) in zip(bundles, read, strict=True):
        seen = bundle.seen()
        built_on, trained_on = seen.find(labelled.digests)
        calibrated |= _with_their_patients(built_on, len(seen.calibrated), labelled)
        trained |= _with_their_patients(trained_on, len(seen.trained), labelled)
    rows = np.flatnonzero(~calibrated & ~trained)
    if not len(rows):
        raise SetupError(
            f"Every case in {data} was used to build or train a bundle, which would flatter it. "
            "Evaluate on patients that it has not seen."
        )
    cohorts = [Cohort(*each, rows, _numbered(each[1])[rows]) for each in read]
    census = Census(
        given=len(trained),
        calibrated_on=int((calibrated & ~trained).sum()),
        trained_on=int(trained.sum()),
        cases=len(rows),
        patients=len(np.unique(cohorts[0].patients)) if any(read[0][1].patients) else None,
    )
    return cohorts, census


def _grouped(spec: Spec, by: Sequence[str]) -> Spec:
    columns = list(dict.fromkeys(by)) or spec.data.subgroup_columns
    return spec.model_copy(
        update={"data": spec.data.model_copy(update={"subgroup_columns": columns})}
    )


def _numbered(data: Labelled) -> Rows:
    """Where no patient is named, identical cases are still one patient."""
    numbers: dict[str | bytes, int] = {}
    keys = (who or digest for who, digest in zip(data.patients, data.digests, strict=True))
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=np.intp)


def _with_their_patients(marked: Flags, recorded: int, data: Labelled) -> Flags:
    if not same_cases(min(int(marked.sum()), recorded), recorded, data.repeats):
        return np.zeros_like(marked)
    patients = _numbered(data)
    return np.isin(patients, patients[marked])
