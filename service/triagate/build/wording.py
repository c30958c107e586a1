"""The split and the certificate in plain words."""

from triagate.bundle import Ladder, Manifest, Trial
from triagate.spec import Spec
from triagate.stats.certify import best_target
from triagate.stats.split import Split
from triagate.tasks import task_for

_NOTABLY_MORE_REVIEWS = 0.01  # as a share of all cases


def percent(share: float) -> str:
    return f"{share * 100:.3g}%"


def describe_split(spec: Spec, cases: int, split: Split, knows_patients: bool) -> str:
    tuning, certification = len(split.tuning), len(split.certification)
    lines = [f"{cases:,} labelled cases: {tuning:,} for tuning, {certification:,} to certify."]
    if left_out := cases - tuning - certification:
        lines.append(f"{left_out:,} are left out because they repeat a patient or another case.")
    if not knows_patients:
        lines.append(
            "The data names no patients, so each case is taken to be a different one. "
            "If some have several cases, set data.patient_column."
        )
    if spec.policy.rule != "certified":
        return "\n".join(lines)
    best = best_target(certification, spec.policy.confidence)
    lines.append(
        f"A model that made no errors could certify max_error = {best:.2g} at best with this many. "
        f"model.toml asks for {spec.policy.max_error:g}"
        + (", which is out of reach." if best > spec.policy.max_error else ".")
    )
    return "\n".join(lines)


def describe_promise(manifest: Manifest, ladder: Ladder | None = None) -> str:
    """Of the portable ladder, unless another is given."""
    if manifest.spec.policy.rule != "certified":
        return f"the {manifest.spec.policy.rule} rule puts no bound on the errors that it accepts."
    if (ladder or manifest.ladders[0]).certificate.threshold is None:
        return "every case goes to review."
    return f"{_claim(manifest)}, on average over patients."


def describe_certificate(manifest: Manifest) -> str:
    spec, certificate = manifest.spec, manifest.certificate
    cases, task = certificate.certification_cases, task_for(spec, manifest.ladders[0].calibration)
    overall = f"Without the gate, {percent(certificate.errors / cases)} were errors."
    if spec.policy.rule == "certified" and certificate.threshold is None:
        advice = (
            f"About {certificate.labels_needed:,} labels would do, or a looser target."
            if certificate.labels_needed
            else "No number of labels would do: even its most confident answers are in error too "
            "often."
        )
        advice += (
            " If the model does better elsewhere, check the order of `classes` and the keys under "
            "[input]: `triagate inspect FILE --model model.toml` shows what it sees."
        )
        return (
            f"NOT CERTIFIED: {spec.name} will send every case to review.\n"
            f"{cases:,} cases could not show that, {_claim(manifest)}. {overall}\n{advice}"
        )
    (error, *misses), guard = certificate.bounds, manifest.ladders[0].guard
    return "\n".join(
        [
            f"{'NOT ' * (certificate.threshold is None)}CERTIFIED: {describe_promise(manifest)}",
            f"Of {cases:,} certification cases it accepted {certificate.accepted:,} "
            f"({percent(certificate.accepted / cases)}), with {error.losses:,} errors. {overall}",
            *(f"It missed {miss.losses:,} of {miss.cases:,} with {miss.name}." for miss in misses),
            task.coverage(percent(spec.policy.coverage)),
            f"Unfamiliar inputs go to review, and so do about {percent(guard.cost)} of "
            "familiar ones.",
            *map(_describe_ladder, manifest.ladders),
            *([_describe_trial(manifest.trial)] if manifest.trial else []),
            *_describe_more_reviews(manifest),
            "These are averages over patients like those in this data. They promise nothing about "
            "one patient or one subgroup, or after a change of scanner or population.",
        ]
    )


def _claim(manifest: Manifest) -> str:
    error, *misses = manifest.certificate.bounds
    claims = [
        f"at most {percent(error.limit)} of accepted answers {task_for(manifest.spec).error}",
        *(f"at most {percent(miss.limit)} of {miss.name} cases are missed" for miss in misses),
    ]
    return f"with {percent(manifest.certificate.confidence)} confidence, {', and '.join(claims)}"


def _describe_ladder(ladder: Ladder) -> str:
    certificate = ladder.certificate
    stages = [
        f"{stage.passes} in {stage.precision}" if ladder.device else str(stage.passes)
        for stage in ladder.stages
    ]
    mean = f", {certificate.mean_passes:.1f} on average" if len(stages) > 1 else ""
    if not ladder.device:
        return f"Passes per case: {' or '.join(stages)}{mean}."
    return (
        f"On {ladder.device}, passes per case: {' or '.join(stages)}{mean}. That ladder has its "
        f"own certificate: it accepted {certificate.accepted:,}, with "
        f"{certificate.bounds[0].losses:,} errors."
    )


def _describe_more_reviews(manifest: Manifest) -> list[str]:
    """`build` does not choose by this itself: the choice would rest on the certification split."""
    portable, faster = manifest.ladders[0].certificate, manifest.ladders[-1].certificate
    more = (portable.accepted - faster.accepted) / portable.certification_cases
    said = (
        f"THE FASTER LADDER COSTS READERS' TIME: it sent {percent(more)} more of all cases to "
        "review. --precision float32 builds without it."
    )
    return [said] if more > _NOTABLY_MORE_REVIEWS else []


def _describe_trial(trial: Trial) -> str:
    if trial.refused:
        return f"It does not use {trial.precision}: {trial.refused}."
    how = trial.precision + " and thinned convolutions" * trial.thinned
    return (
        f"With {how}, the model is {trial.gain:g} times as fast as on the float32 "
        f"ladder, and {trial.gain_over_exact:g} times as fast as with --exact."
    )
