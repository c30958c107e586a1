"""Decoding and checking every labelled case, before any inference."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from triagate import inputs
from triagate.arrays import Array, Floats, Rows
from triagate.build.progress import Progress
from triagate.build.spool import Spool
from triagate.datasets import Sample
from triagate.datasets.reading import in_order
from triagate.datasets.sample import refuse
from triagate.errors import BadInput
from triagate.inputs import Prepared
from triagate.runtime.device import core_count
from triagate.stats.split import Split, split_by_patient
from triagate.tasks import Task

_BATCH_VALUES = 2**19
_NO_TENSOR = np.empty(0, dtype=np.float32)


class Batch(NamedTuple):
    cases: list[Prepared]
    truth: list[Array]

    @property
    def tensors(self) -> Floats:
        return np.array([case.tensor for case in self.cases])


class Labelled:
    def __init__(self) -> None:
        self._tensors, self._truths = Spool(), Spool()
        self._cases: list[Prepared] = []  # without their tensors
        self._batch_size = 1
        self._occurrences: Counter[bytes] = Counter()
        self.patients: list[str | None] = []
        self.digests: list[bytes] = []

    def read(self, samples: Sequence[Sample], task: Task, progress: Progress) -> None:
        """Raises one SetupError that lists the cases at fault. None is left out in silence."""
        spec = task.spec.input

        def load(sample: Sample) -> tuple[Prepared, Array, str | None] | str:
            try:
                decoded = sample.decode()
                case = inputs.prepare(decoded, spec)
                return case, task.truth(sample.label, case), sample.patient or decoded.patient
            except BadInput as error:
                return f"{sample.source}: {error}"

        if not spec.tile:  # with many classes, the passes' outputs outweigh the input
            width = max(int(np.prod(spec.shape)), 8 * len(task.spec.classes), 512)
            self._batch_size = max(1, _BATCH_VALUES // width)
        problems = []
        for loaded in in_order(load, progress.track(samples, "Checking cases"), core_count()):
            if isinstance(loaded, str):
                problems.append(loaded)
            else:
                self._add(*loaded)
        refuse(problems, f"{len(problems):,} of {len(samples):,} cases cannot be used:")

    @property
    def repeats(self) -> float:
        """The share of a table's rows that equal an earlier one."""
        return sum(count - 1 for count in self._occurrences.values()) / len(self.digests)

    def split(self, rows: Rows) -> Split:
        """Those of `rows` that tune, and those that certify."""
        if not len(rows):
            return Split(rows, rows)
        parts = split_by_patient([self.patients[n] for n in rows], [self.digests[n] for n in rows])
        return Split(rows[parts.tuning], rows[parts.certification])

    def batches(self, rows: Rows) -> list[Rows]:
        size = self._batch_size
        return [rows[start : start + size] for start in range(0, len(rows), size)]

    def batch(self, rows: Rows) -> Batch:
        cases = [self._cases[row]._replace(tensor=self._tensors[row]) for row in rows]
        return Batch(cases, [self._truths[row] for row in rows])

    def stream(self, rows: Rows, progress: Progress, title: str) -> Iterator[Batch]:
        return map(self.batch, progress.track(self.batches(rows), title))

    def close(self) -> None:
        self._tensors.close()
        self._truths.close()

    def _add(self, case: Prepared, truth: Array, patient: str | None) -> None:
        self._tensors.append(case.tensor)
        self._truths.append(truth)
        self._cases.append(case._replace(tensor=_NO_TENSOR))
        self.patients.append(patient)
        digest = hashlib.sha256(case.tensor.data).digest()
        if case.tensor.ndim == 1:
            # Equal images are one case, but equal rows are not: in a table of scores or yes and no,
            # most patients may share a row, and counting it once would falsify the certificate.
            self._occurrences[digest] += 1
            if (number := self._occurrences[digest]) > 1:
                digest = hashlib.sha256(digest + number.to_bytes(8)).digest()
        self.digests.append(digest)
