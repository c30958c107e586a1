"""Deciding cases on disk, with nothing stored."""

import logging
import math
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from triagate import inputs
from triagate.bundle import Bundle
from triagate.datasets import Sample, open_samples
from triagate.datasets.reading import in_order
from triagate.errors import BadInput
from triagate.pipeline.gate import Decided, Gate
from triagate.runtime.device import Device, core_count

_BATCH = 32
_BATCH_VALUES = 2**22

Outcome = tuple[str, Decided | BadInput]


def decide_files(
    bundle: Bundle, paths: Sequence[Path], split: str | None, device: Device
) -> Iterator[Outcome]:
    """Each case's source, with its result or the reason that it has none, in order."""
    spec, cores = bundle.manifest.spec, core_count()
    samples = [sample for path in paths for sample in open_samples(path, spec, split, False)]
    threads = min(cores, len(samples))
    gate = Gate(bundle, device, cores // threads)
    if gate.passed_over:
        logging.getLogger(__name__).warning(gate.passed_over)
    size = max(
        1, min(_BATCH, len(samples) // threads, _BATCH_VALUES // math.prod(spec.input.shape))
    )
    size = 1 if spec.input.tile else size
    batches = (samples[start : start + size] for start in range(0, len(samples), size))
    for outcomes in in_order(partial(_decide, gate), batches, threads, slow=True):
        yield from outcomes


def _decide(gate: Gate, samples: Sequence[Sample]) -> list[Outcome]:
    prepared: list[inputs.Prepared | BadInput] = []
    for sample in samples:
        try:
            prepared.append(inputs.prepare(sample.decode(), gate.spec.input))
        except BadInput as error:
            prepared.append(error)
    good = [case for case in prepared if not isinstance(case, BadInput)]
    results = iter(gate.decide(good) if good else [])
    return [
        (sample.source, case if isinstance(case, BadInput) else next(results))
        for sample, case in zip(samples, prepared, strict=True)
    ]
