"""What the findings mean for the certificate, in plain words."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from triagate.build.wording import describe_promise, percent
from triagate.bundle import Ladder, Manifest
from triagate.evaluate.findings import Check, Findings, Standing
from triagate.evaluate.judges import judge_for
from triagate.evaluate.measures import standing
from triagate.evaluate.wording import describe_damage, phrase
from triagate.tasks.base import some

Verdict = Standing | Literal["uncertified"]

_HEADLINES: dict[Verdict, str] = {  # the worst first
    "broken": "The certificate does not hold on this data.",
    "untested": "This data cannot test the certificate.",
    "compatible": "This data is compatible with the certificate, but does not confirm it.",
    "confirmed": "The certificate holds on this data.",
    "uncertified": "This bundle has no certificate.",
}
_STANDINGS = {
    "broken": "over the limit of {} by more than chance explains",
    "compatible": "within chance of the limit of {}, so the true rate may be on either side of it",
    "confirmed": "under the limit of {} by more than chance explains",
}
MARGINAL = (
    "Every bound is marginal: an average over patients like those it was certified on, and never "
    "a promise about one patient or one subgroup."
)


@dataclass(frozen=True)
class Conclusion:
    verdict: Verdict
    headline: str
    statements: list[str]
    warnings: list[str]


def conclude(found: Findings, manifest: Manifest, ladder: Ladder) -> Conclusion:
    standings = {check.standing for check in found.checks}
    verdict: Verdict = next(each for each in _HEADLINES if each in standings)
    verdict = verdict if found.certified else "uncertified"
    opening = "The marginal promise: " if found.certified else "Without one, "
    statements = [opening + describe_promise(manifest, ladder)]
    if found.passed_over:
        statements.append(found.passed_over)
    if found.fault and found.certified:
        statements.append(f"On this machine it sends every case to review: {found.fault}.")
    statements.append(
        f"It accepted {phrase('acceptance', found.gate['acceptance'])} of the cases. Without the "
        f"gate, {phrase('error', found.gate['error'])} of all answers would "
        f"be errors, which means that they {judge_for(manifest.spec).task.error}."
    )
    statements += [
        _describe(check, n == 0, found.certified) for n, check in enumerate(found.checks)
    ]
    if verdict == "broken":
        statements.append(
            "Do not rely on its accepted answers for cases like these. If the labels are right, "
            "build it again on labelled cases from this source."
        )
    return Conclusion(verdict, _HEADLINES[verdict], statements, _warnings(found, manifest, ladder))


def _describe(check: Check, overall: bool, certified: bool) -> str:
    if check.standing == "untested":
        return "No answer was accepted." if overall else f"No case has {check.name}."
    counts = f"{check.losses:,} of {check.cases:,}"
    what = (
        "accepted answers were errors"
        if overall
        else f"{check.name} cases were accepted and missed"
    )
    text = f"{counts} {what}: {phrase('error', check.rate)}."
    limit = f"{percent(check.limit)} (marginal)"
    return f"{text} That is {_STANDINGS[check.standing].format(limit)}." if certified else text


def _warnings(found: Findings, manifest: Manifest, ladder: Ladder) -> list[str]:
    policy, warnings = manifest.spec.policy, []
    coverage, target = found.coverage["coverage"], policy.coverage
    # A healthy bundle's own coverage varies with the cases that it was certified on.
    luck = 2 * math.sqrt(target * (1 - target) / ladder.certificate.certification_cases)
    if coverage.high < target - luck:
        warnings.append(
            f"Coverage is {phrase('coverage', coverage)}, short of its marginal target of "
            f"{percent(target)}."
        )
    groups = [(f"true class {each.name}", each) for each in found.classes] + [
        (f"{column} {each.name}", each) for column, all_ in found.subgroups.items() for each in all_
    ]
    rates = [(name, group.figures["accepted_error"]) for name, group in groups]
    over = [
        f"{name}, {phrase('error', rate)}"
        for name, rate in sorted(rates, key=lambda pair: -np.nan_to_num(pair[1].low))
        if standing(rate, policy.max_error) == "broken"
    ]
    if over:
        warnings.append(
            f"The error among accepted cases is over {percent(policy.max_error)} in some groups, "
            f"which a marginal bound does not prevent: {some(over, '; ')}."
        )
    warnings += [
        f"It accepted {phrase('acceptance', met.acceptance)} of the out-of-domain cases in "
        f"{met.data}."
        for met in found.out_of_domain
        if met.acceptance.value > 0
    ]
    over = [
        describe_damage(stress)
        for stress in found.robustness[1:]
        if standing(stress.figures["accepted_error"], policy.max_error) == "broken"
    ]
    if over and found.checks[0].standing != "broken":
        warnings.append(
            f"Damaged inputs take the error among accepted cases over {percent(policy.max_error)}: "
            f"{'; '.join(over)}."
        )
    return warnings
