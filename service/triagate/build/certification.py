"""The one look at the certification split, through the frozen pipeline."""

import math
from collections.abc import Iterable

import numpy as np

from triagate.arrays import Flags, Floats
from triagate.build.labelled import Batch
from triagate.build.tuning import Tuning
from triagate.bundle import Bound, Certificate
from triagate.pipeline.ladder import climb
from triagate.pipeline.policy import guarded
from triagate.runtime.network import Network
from triagate.stats.certify import Risk, cases_needed, certify
from triagate.stats.outline import outline
from triagate.stats.split import patients_needed
from triagate.tasks import Calibration


@np.errstate(all="ignore")
def run_certification(
    network: Network, tuning: Tuning, batches: Iterable[Batch], tuning_cases: int
) -> tuple[Certificate, Calibration]:
    task, guard = tuning.task, tuning.guard
    parts = []
    for tensors, blank, truth in batches:
        inference = climb(network, task, tuning.ladder, tensors)
        distances = guard.familiar.distance(inference.features, outline(tensors))
        parts.append(
            (
                guarded(inference.estimate.score, distances, blank, guard.cutoff),
                task.measure(inference.estimate, truth),
                inference.passes,
            )
        )
    scores, measures, passes = map(np.concatenate, zip(*parts, strict=True))

    risks, confidence = task.risks(measures), task.spec.policy.confidence
    threshold = certify(scores, risks, tuning.thresholds, confidence)
    accepted = scores <= (-np.inf if threshold is None else threshold)
    certificate = Certificate(
        threshold=threshold,
        confidence=confidence,
        bounds=[_bound(risk, accepted) for risk in risks],
        tuning_cases=tuning_cases,
        certification_cases=len(scores),
        accepted=int(accepted.sum()),
        errors=int(risks[0].loss.sum()),
        mean_passes=float(passes.mean()),
        labels_needed=_labels_needed(scores, risks, confidence) if threshold is None else None,
    )
    return certificate, task.calibration.model_copy(update={"cutoffs": task.conform(measures)})


def _bound(risk: Risk, accepted: Flags) -> Bound:
    among = accepted if risk.among is None else risk.among
    losses = int((risk.loss & accepted).sum())
    return Bound(name=risk.name, limit=risk.limit, losses=losses, cases=int(among.sum()))


def _labels_needed(scores: Floats, risks: list[Risk], confidence: float) -> int | None:
    """How many labels would certify some threshold, if they look like these."""
    finite = scores[np.isfinite(scores)]
    if not len(finite):
        return None
    best = math.inf
    for threshold in np.quantile(finite, np.linspace(0.1, 1, 19), method="higher"):
        sizes = []
        for risk in risks:
            bound = _bound(risk, scores <= threshold)
            # No loss in a small sample does not mean that a larger one will have none.
            rate = bound.losses / bound.cases if bound.losses else risk.limit / 4
            needed = cases_needed(risk.limit, confidence, rate)
            sizes.append(needed * len(scores) / max(bound.cases, 1) if needed else math.inf)
        best = min(best, max(sizes))
    if math.isinf(best):
        return None
    # Hindsight picked that threshold, so the sample that just failed cannot have been enough.
    return patients_needed(math.ceil(max(best, 1.5 * len(scores))))
