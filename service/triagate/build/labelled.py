"""Decoding and checking every labelled case, before any inference."""

import hashlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from triagate import inputs
from triagate.arrays import Array, Flags, Floats, Rows
from triagate.build.progress import Progress
from triagate.build.spool import Spool
from triagate.datasets import Sample
from triagate.errors import BadInput, SetupError
from triagate.runtime.device import core_count
from triagate.stats.split import Split, split_by_patient
from triagate.tasks import Task

_READ_AHEAD = 64
_BATCH_VALUES = 2**19
_PROBLEMS_SHOWN = 10


class Batch(NamedTuple):
    tensors: Floats
    blank: Flags
    truth: Array


class Labelled:
    def __init__(self) -> None:
        self._tensors, self._truths = Spool(), Spool()
        self._blank: list[bool] = []
        self._patients: list[str | None] = []
        self._digests: list[bytes] = []

    def read(self, samples: Sequence[Sample], task: Task, progress: Progress) -> None:
        """Raises one SetupError that lists the cases at fault. None is left out in silence."""

        def load(sample: Sample) -> tuple[inputs.Prepared, Array, str | None] | str:
            try:
                truth, decoded = task.truth(sample.label), sample.decode()
                prepared = inputs.prepare(decoded, task.spec.input)
            except BadInput as error:
                return f"{sample.source}: {error}"
            return prepared, truth, sample.patient or decoded.patient

        problems = []
        with ThreadPoolExecutor(core_count()) as threads:
            for start in progress.track(range(0, len(samples), _READ_AHEAD), "Checking cases"):
                for loaded in threads.map(load, samples[start : start + _READ_AHEAD]):
                    if isinstance(loaded, str):
                        problems.append(loaded)
                    else:
                        self._add(*loaded)
        if problems:
            more = ["..."] if len(problems) > _PROBLEMS_SHOWN else []
            headline = f"{len(problems):,} of {len(samples):,} cases cannot be used:"
            raise SetupError("\n  ".join([headline, *problems[:_PROBLEMS_SHOWN], *more]))

    def split(self) -> Split:
        return split_by_patient(self._patients, self._digests)

    @property
    def knows_patients(self) -> bool:
        return any(self._patients)

    def batches(self, rows: Rows) -> list[Rows]:
        size = max(1, _BATCH_VALUES // self._tensors[0].size)
        return [rows[start : start + size] for start in range(0, len(rows), size)]

    def batch(self, rows: Rows) -> Batch:
        columns = self._tensors, self._blank, self._truths
        return Batch(*(np.array([column[row] for row in rows]) for column in columns))

    def stream(self, rows: Rows, progress: Progress, title: str) -> Iterator[Batch]:
        return map(self.batch, progress.track(self.batches(rows), title))

    def close(self) -> None:
        self._tensors.close()
        self._truths.close()

    def _add(self, prepared: inputs.Prepared, truth: Array, patient: str | None) -> None:
        self._tensors.append(prepared.tensor)
        self._truths.append(truth)
        self._blank.append(prepared.blank)
        self._patients.append(patient)
        self._digests.append(hashlib.sha256(prepared.tensor.data).digest())
