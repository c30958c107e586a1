"""The one look at the certification split, through the frozen pipeline."""

import math
from contextlib import closing

import numpy as np

from triagate.arrays import Flags, Floats
from triagate.build.labelled import Labelled
from triagate.build.progress import Progress
from triagate.build.spool import Spool
from triagate.build.tuning import Tuning
from triagate.bundle import Bound, Certificate, Certified, Guard, Ladder, Stage
from triagate.pipeline.ladder import Networks, climb
from triagate.pipeline.policy import guarded, obstacles, satisfied
from triagate.runtime.device import processor_kind
from triagate.stats.certify import Risk, cases_needed, certify
from triagate.stats.outline import outline
from triagate.stats.split import Split, patients_needed
from triagate.tasks import Estimate, Task, task_for

REFERENCE_SIZE = 2000


@np.errstate(all="ignore")
def certify_ladder(
    networks: Networks,
    stages: list[Stage],
    tuning: Tuning,
    data: Labelled,
    split: Split,
    progress: Progress,
) -> Certified:
    precision = stages[0].precision
    task, guard, policy = tuning.task, tuning.guards[precision], tuning.task.spec.policy
    parts, certifies = [], policy.rule == "certified"
    estimates = Spool()  # with many classes they are large
    for batch in data.stream(split.certification, progress, "Certifying"):
        tensors = batch.tensors
        inference = climb(networks, task, stages, tensors)
        estimate = inference.estimate
        distances = guard.familiar.distance(inference.features, outline(tensors))
        familiar = distances <= guard.cutoff
        scores = guarded(estimate.score, obstacles(task, estimate, batch.cases, familiar))
        signs = np.column_stack([estimate.total, estimate.aleatoric, estimate.epistemic, distances])
        parts.append((scores, task.measure(estimate, *batch), inference.passes, signs))
        if not certifies:  # the other rules need more than a score, but never a map
            for part in estimate._replace(answer=scores) if task.spatial else estimate:
                estimates.append(part)
    scores, measures, passes, signs = map(np.concatenate, zip(*parts, strict=True))

    risks, thresholds = task.risks(measures), tuning.plan.thresholds
    threshold = certify(scores, risks, thresholds, policy.confidence) if certifies else None
    calibration = task.calibration.model_copy(update={"cutoffs": task.conform(measures)})
    with closing(estimates):
        if certifies:
            accepted = scores <= (-np.inf if threshold is None else threshold)
        else:
            served = task_for(task.spec, calibration)
            accepted = np.isfinite(scores) & _satisfied(served, estimates, data, split)
    failed = certifies and threshold is None
    certificate = Certificate(
        threshold=threshold,
        confidence=policy.confidence,
        bounds=[_bound(risk, accepted) for risk in risks],
        tuning_cases=len(split.tuning),
        certification_cases=len(scores),
        accepted=int(accepted.sum()),
        errors=int(risks[0].loss.sum()),
        mean_passes=float(passes.mean()),
        labels_needed=_labels_needed(scores, risks, policy.confidence, task.loosest)
        if failed
        else None,
    )
    ladder = Ladder(
        device=None if precision == "float32" else processor_kind(networks[precision].device),
        stages=stages,
        calibration=calibration,
        certificate=certificate,
        guard=Guard(cutoff=guard.cutoff, cost=guard.cost),
    )
    # The split is in the order of its hashes, so its first cases are a random sample.
    samples = (np.sort(values[np.isfinite(values)][:REFERENCE_SIZE]) for values in signs.T)
    reference = dict(zip(("total", "aleatoric", "epistemic", "distance"), samples, strict=True))
    return Certified(ladder, guard.familiar, reference)


def _satisfied(task: Task, estimates: Spool, data: Labelled, split: Split) -> Flags:
    flags, width = [], len(Estimate._fields)
    for turn, rows in enumerate(data.batches(split.certification)):
        estimate = Estimate(*(estimates[turn * width + n] for n in range(width)))
        flags.append(satisfied(task, estimate, data.batch(rows).cases, None))
    return np.concatenate(flags)


def _bound(risk: Risk, accepted: Flags) -> Bound:
    among = accepted if risk.among is None else risk.among
    losses = int((risk.loss & accepted).sum())
    return Bound(name=risk.name, limit=risk.limit, losses=losses, cases=int(among.sum()))


def _labels_needed(
    scores: Floats, risks: list[Risk], confidence: float, loosest: float
) -> int | None:
    """How many labels would certify some threshold, if they look like these."""
    finite = scores[scores <= loosest]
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
