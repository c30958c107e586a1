"""Accept or review, and why. Every comparison is written so that NaN fails it."""

import math

import numpy as np

from triagate.arrays import Flags, Floats
from triagate.cases import Uncertainty
from triagate.spec import PolicySpec
from triagate.tasks import Cases, Estimate, Task

# A kind of uncertainty is named as a reason when it makes up this much of the total.
_NAMED_SHARE = 1 / 3


def obstacles(task: Task, estimate: Estimate, cases: Cases, familiar: Flags) -> list[str]:
    """What rules out each case under any rule and threshold; "" if nothing does."""
    found = []
    columns = estimate.score.tolist(), estimate.barred.tolist(), familiar.tolist()
    for case, score, barred, known in zip(cases, *columns, strict=True):
        if not math.isfinite(score):
            found.append("invalid_output")
        elif not case.in_scope:
            found.append("out_of_scope")
        elif case.blank or not known:
            found.append("unfamiliar_input")
        else:
            found.append(task.bar if barred else "")
    return found


def guarded(scores: Floats, obstacles: list[str]) -> Floats:
    """The scores that are certified: infinite for a case that will never be accepted."""
    return np.where([not obstacle for obstacle in obstacles], scores, np.inf)


def satisfied(task: Task, estimate: Estimate, cases: Cases, threshold: float | None) -> Flags:
    """Where the policy's rule would accept, obstacles aside."""
    policy = task.spec.policy
    if policy.rule == "certified":
        return estimate.score <= (-np.inf if threshold is None else threshold)
    if policy.rule == "conformal":
        return task.conclusive(estimate, cases)
    within = [getattr(estimate, kind) <= limit for kind, limit in _limits(policy).items()]
    return np.asarray(np.all(within, axis=0))


def doubts(uncertainty: Uncertainty, policy: PolicySpec) -> list[str]:
    """Why a case fails the rule. Never empty."""
    if uncertainty.aleatoric is None or uncertainty.epistemic is None:
        return ["low_confidence"]
    parts = {"aleatoric": uncertainty.aleatoric, "epistemic": uncertainty.epistemic}
    limits = _limits(policy)
    named = [kind for kind, part in parts.items() if part > limits.get(kind, math.inf)] or [
        kind for kind, part in parts.items() if not part < _NAMED_SHARE * sum(parts.values())
    ]
    return [{"aleatoric": "ambiguous", "epistemic": "model_unsure"}[kind] for kind in named]


def _limits(policy: PolicySpec) -> dict[str, float]:
    limits = {kind: getattr(policy, f"max_{kind}") for kind in ("total", "aleatoric", "epistemic")}
    return {kind: limit for kind, limit in limits.items() if limit}
