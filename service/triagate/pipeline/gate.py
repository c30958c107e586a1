"""A loaded bundle."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from triagate import inputs
from triagate.bundle import Bundle
from triagate.cases import ModelId, Result, Uncertainty
from triagate.pipeline import policy, probes
from triagate.pipeline.ladder import climb
from triagate.runtime.device import Device
from triagate.runtime.loading import load_network
from triagate.stats.outline import outline
from triagate.tasks import task_for


class Decided(NamedTuple):
    result: Result
    files: dict[str, bytes]  # the content of each of the result's files, by name


class Gate:
    def __init__(self, bundle: Bundle, device: Device = "auto", threads: int = 1) -> None:
        self.manifest = manifest = bundle.manifest
        self.spec = manifest.spec
        self.id = ModelId(bundle.name, bundle.version)
        self.network = load_network(manifest.network, bundle.path, device, threads)
        self._task = task_for(self.spec, manifest.calibration)
        self._familiar = bundle.familiar()
        self.fault = probes.mismatch(bundle.path, self.spec.input, self.network)
        if self.fault is None and manifest.certificate.threshold is None:
            self.fault = "it was built without a certificate"
        self._threshold = None if self.fault else manifest.certificate.threshold

    @np.errstate(all="ignore")
    def decide(self, prepared: Sequence[inputs.Prepared]) -> list[Decided]:
        tensors = np.array([case.tensor for case in prepared])
        blank = np.array([case.blank or not case.in_scope for case in prepared])
        inference = climb(self.network, self._task, self.manifest.ladder, tensors)
        estimate = inference.estimate
        distances = self._familiar.distance(inference.features, outline(tensors))
        guarded = policy.guarded(estimate.score, distances, blank, self.manifest.guard.cutoff)
        numbers = np.column_stack(
            [estimate.score, distances, estimate.total, estimate.aleatoric, estimate.epistemic]
        )
        results = []
        for prediction, passes, guarded_score, row in zip(
            self._task.predictions(estimate),
            inference.passes.tolist(),
            guarded.tolist(),
            numbers.tolist(),
            strict=True,
        ):
            score, distance, *parts = (value if math.isfinite(value) else None for value in row)
            uncertainty = Uncertainty(*parts)
            reasons = policy.reasons(guarded_score, uncertainty, self._threshold)
            results.append(
                Result(
                    model=self.id,
                    decision="review" if reasons else "accept",
                    reasons=reasons,
                    prediction=None if score is None else prediction,
                    uncertainty=uncertainty,
                    passes=passes,
                    score=score,
                    distance=distance,
                )
            )
        return [Decided(result, {}) for result in results]
