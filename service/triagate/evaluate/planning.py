"""Review workload, and labels needed, at this error target and at others."""

import numpy as np

from triagate.arrays import Floats
from triagate.bundle import Ladder, Manifest
from triagate.evaluate.findings import Target
from triagate.evaluate.observed import Observed
from triagate.stats.planning import best_acceptance, prospect
from triagate.stats.resampling import bootstrap
from triagate.stats.split import patients_needed
from triagate.tasks import task_for

_TARGETS = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2)
_OBSTACLES = ("invalid_output", "out_of_scope", "unfamiliar_input")


def plan_targets(seen: Observed, manifest: Manifest, ladder: Ladder) -> list[Target]:
    spec = manifest.spec
    obstacles = {*_OBSTACLES, task_for(spec).bar}
    free = np.array([obstacles.isdisjoint(reasons) for reasons in seen.reasons])
    scores = np.where(free, seen.scores["score"], np.inf)
    targets = sorted({*_TARGETS, spec.policy.max_error})
    have = ladder.certificate.certification_cases
    return [_plan(seen, scores, manifest, have, target) for target in targets]


def _plan(seen: Observed, scores: Floats, manifest: Manifest, have: int, target: float) -> Target:
    policy, wrong = manifest.spec.policy.model_copy(update={"max_error": target}), seen.marks.wrong
    loosest = task_for(manifest.spec.model_copy(update={"policy": policy})).loosest
    scores = np.where(scores <= loosest, scores, np.inf)
    unread = 1 - policy.audit_rate

    def least(weights: Floats) -> dict[str, Floats]:
        return {"workload": 1 - unread * best_acceptance(scores, wrong, target, weights)}

    likely = prospect(scores, wrong, target, policy.confidence, have)
    return Target(
        target,
        bootstrap(least, seen.patients)["workload"],
        1 - unread * likely.acceptance,
        likely.fewest and patients_needed(likely.fewest),
        likely.ample and patients_needed(likely.ample),
    )
