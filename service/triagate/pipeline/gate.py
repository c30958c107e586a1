"""A loaded bundle."""

import math
from typing import NamedTuple

import numpy as np

from triagate.bundle import Bundle, Ladder, Precision
from triagate.cases import ModelId, Result, Uncertainty
from triagate.pipeline import policy, probes
from triagate.pipeline.ladder import climb
from triagate.runtime.device import Device
from triagate.runtime.loading import load_network
from triagate.runtime.network import Network
from triagate.stats.outline import outline
from triagate.tasks import Cases, Files, task_for

_BATCH_MAP_VALUES = 2**21


class Decided(NamedTuple):
    result: Result
    files: Files  # the content of each of the result's files


class Gate:
    fault: str | None  # why it reviews every case
    passed_over: str | None = None  # why a faster ladder does not serve here

    def __init__(
        self, bundle: Bundle, device: Device = "auto", threads: int = 1, ladder: str | None = None
    ) -> None:
        self.manifest = manifest = bundle.manifest
        self.spec = spec = manifest.spec
        self.id = ModelId(bundle.name, bundle.version)
        self._networks: dict[Precision, Network] = {}

        def probe(precision: Precision) -> str | None:
            network = load_network(manifest.network, spec, bundle.path, device, threads, precision)
            self._networks[precision] = network
            return probes.mismatch(bundle.path, spec.input, network, precision)

        self.fault = probe("float32")
        self.device = self._networks["float32"].device
        self.ladder: Ladder = manifest.ladders[0]
        for faster in manifest.ladders[1:]:
            if ladder not in (None, faster.name):
                continue
            if faster.device == self.device and not probe(faster.stages[0].precision):
                self.ladder = faster
        if spec.policy.rule == "certified" and self.ladder.certificate.threshold is None:
            self.fault = self.fault or "it was built without a certificate"
        self._task = task_for(spec, self.ladder.calibration)
        self._familiar = bundle.familiar()
        if self.device == "cuda":  # each stage's first launch is slow, so no case should meet it
            stages = [stage.model_copy(update={"stop": -math.inf}) for stage in self.ladder.stages]
            climb(self._networks, self._task, stages, np.zeros((1, *spec.input.shape), np.float32))

    def decide(self, cases: Cases) -> list[Decided]:
        size = len(cases)
        if self._task.spatial:  # tiled cases differ in shape, and maps take memory
            size = 1 if self.spec.input.tile else max(1, _BATCH_MAP_VALUES // cases[0].tensor.size)
        batches = (cases[start : start + size] for start in range(0, len(cases), size))
        return [decided for batch in batches for decided in self._decide(batch)]

    @np.errstate(all="ignore")
    def _decide(self, cases: Cases) -> list[Decided]:
        task, tensors = self._task, np.array([case.tensor for case in cases])
        inference = climb(self._networks, task, self.ladder.stages, tensors)
        estimate = inference.estimate
        distances = self._familiar.distance(inference.features, outline(tensors))
        numbers = [
            estimate.score,
            distances,
            estimate.total,
            estimate.aleatoric,
            estimate.epistemic,
        ]
        decided = []
        for (prediction, files), obstacle, satisfied, passes, row in zip(
            task.predictions(estimate, cases),
            policy.obstacles(task, estimate, cases, distances <= self.manifest.guard.cutoff),
            policy.satisfied(task, estimate, cases, self.ladder.certificate.threshold).tolist(),
            inference.passes.tolist(),
            np.column_stack(numbers).tolist(),
            strict=True,
        ):
            score, distance, *parts = (value if math.isfinite(value) else None for value in row)
            uncertainty = Uncertainty(*parts)
            reasons = ["not_certified"] if self.fault else []
            if obstacle:
                reasons.append(obstacle)
            if not reasons and not satisfied:
                reasons = policy.doubts(uncertainty, self.spec.policy)
            files = {} if score is None else files
            result = Result(
                model=self.id,
                decision="accept" if satisfied and not reasons else "review",
                reasons=reasons,
                prediction=None if score is None else prediction,
                uncertainty=uncertainty,
                passes=passes,
                score=score,
                distance=distance,
                files={name.partition(".")[0]: name for name in files},
            )
            decided.append(Decided(result, files))
        return decided
