"""A loaded bundle."""

import logging
import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from triagate.bundle import Bundle, Ladder, Precision
from triagate.cases import ModelId, Result, Uncertainty
from triagate.pipeline import policy
from triagate.pipeline.ladder import climb
from triagate.pipeline.probes import Probes
from triagate.runtime.device import Device, processor_kind
from triagate.runtime.loading import load_network
from triagate.runtime.network import Network
from triagate.stats.outline import outline
from triagate.tasks import Cases, Files, task_for

_BATCH_MAP_VALUES = 2**21

logger = logging.getLogger(__name__)


class Decided(NamedTuple):
    result: Result
    files: Files  # the content of each of the result's files


class Gate:
    """It serves the fastest ladder whose certificate holds here, or else the portable one.

    `ladder` names the only other one to consider. With `lazily`, a decoder that is slow to import
    is probed when it is first used, so that `fault` may arise later.
    """

    fault: str | None  # why it reviews every case
    passed_over: str | None = None  # why a faster ladder does not serve here

    def __init__(
        self,
        bundle: Bundle,
        device: Device = "auto",
        threads: int = 1,
        ladder: str | None = None,
        lazily: bool = False,
    ) -> None:
        self.manifest = manifest = bundle.manifest
        self.spec = spec = manifest.spec
        self.id = ModelId(bundle.name, bundle.version)
        load = partial(load_network, manifest.network, spec, bundle.path, device, threads)
        full, self._probes = load("float32"), Probes(bundle.path, spec.input)
        self._networks: dict[Precision, Network] = {"float32": full}
        self.device = full.device
        self.fault = self._probes.check_decoders(lazily)
        self.fault = self.fault or self._probes.check_network(full, "float32")
        self.ladder: Ladder = manifest.ladders[0]
        for faster in manifest.ladders[1:]:
            if ladder in (None, faster.name) and not self.fault:
                self._take(faster, load)
        if spec.policy.rule == "certified" and self.ladder.certificate.threshold is None:
            self.fault = self.fault or "it was built without a certificate"
        self._task = task_for(spec, self.ladder.calibration)
        self._familiar = bundle.familiar(self.ladder.name)
        if self.device == "cuda":  # each stage's first launch is slow, so no case should meet it
            stages = [stage.model_copy(update={"stop": -math.inf}) for stage in self.ladder.stages]
            climb(self._networks, self._task, stages, np.zeros((1, *spec.input.shape), np.float32))

    def _take(self, faster: Ladder, load: Callable[[Precision], Network]) -> None:
        if faster.device != (here := processor_kind(self.device)):
            hindrance: str | None = f"it was certified on {faster.device}, and this is {here}"
        else:
            try:
                network = load(faster.name)
                hindrance = self._probes.check_network(network, faster.name)
            except Exception as error:  # a runtime may lack an operator, or fail in any way
                hindrance = f"this runtime cannot run it ({type(error).__name__})"
        if hindrance:
            self.passed_over = f"The float32 ladder serves, not the {faster.name} one: {hindrance}."
        else:
            self.ladder, self._networks[faster.name] = faster, network

    def decide(self, cases: Cases) -> list[Decided]:
        if not self.fault and (fault := self._probes.check_decoders(lazily=True)):
            self.fault = fault
            logger.error("%s now reviews every case, because %s.", self.id.name, fault)
        if not self._task.spatial:
            return self._decide(cases)
        # Tiled cases differ in shape, and maps take memory.
        size = 1 if self.spec.input.tile else max(1, _BATCH_MAP_VALUES // cases[0].tensor.size)
        batches = (cases[start : start + size] for start in range(0, len(cases), size))
        return [decided for batch in batches for decided in self._decide(batch)]

    @np.errstate(all="ignore")
    def _decide(self, cases: Cases) -> list[Decided]:
        task, stack = self._task, [case.tensor for case in cases]
        tensors = stack[0][None] if len(stack) == 1 else np.array(stack)  # a volume is not copied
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
            policy.obstacles(task, estimate, cases, distances <= self.ladder.guard.cutoff),
            policy.satisfied(task, estimate, cases, self.ladder.certificate.threshold).tolist(),
            inference.passes.tolist(),
            np.array(numbers).T.tolist(),
            strict=True,
        ):
            score, distance, *parts = [value if math.isfinite(value) else None for value in row]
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
                ladder=self.ladder.name,
            )
            decided.append(Decided(result, files))
        return decided
