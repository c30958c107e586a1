"""The split and the certificate in plain words."""

from triagate.bundle import Manifest
from triagate.spec import Spec
from triagate.stats.certify import best_target
from triagate.stats.split import Split


def percent(share: float) -> str:
    return f"{share * 100:.3g}%"


def describe_split(spec: Spec, cases: int, split: Split, knows_patients: bool) -> str:
    tuning, certification = len(split.tuning), len(split.certification)
    lines = [f"{cases:,} labelled cases: {tuning:,} for tuning, {certification:,} to certify."]
    if left_out := cases - tuning - certification:
        lines.append(f"{left_out:,} are left out because they repeat a patient or another case.")
    if not knows_patients:
        lines.append("The data names no patients, so each case is taken to be a different one.")
    best = best_target(certification, spec.policy.confidence)
    lines.append(
        f"A model that made no errors could certify max_error = {best:.2g} at best with this many. "
        f"model.toml asks for {spec.policy.max_error:g}"
        + (", which is out of reach." if best > spec.policy.max_error else ".")
    )
    return "\n".join(lines)


def describe_promise(manifest: Manifest) -> str:
    policy = manifest.spec.policy
    if manifest.certificate.threshold is None:
        return "every case goes to review."
    return (
        f"with {percent(policy.confidence)} confidence, at most {percent(policy.max_error)} of "
        "accepted answers are wrong, on average over patients."
    )


def describe_certificate(manifest: Manifest) -> str:
    spec, certificate = manifest.spec, manifest.certificate
    cases, policy = certificate.certification_cases, spec.policy
    overall = f"Without the gate, {percent(certificate.errors / cases)} of the answers were wrong."
    if certificate.threshold is None:
        advice = (
            f"About {certificate.labels_needed:,} labels would do, or a higher max_error."
            if certificate.labels_needed
            else "No number of labels would do: even its most confident answers are wrong too "
            "often. Check the order of the classes and the preprocessing, or improve the model."
        )
        return (
            f"NOT CERTIFIED: {spec.name} will send every case to review.\n"
            f"{cases:,} cases could not show, with {percent(policy.confidence)} confidence, that "
            f"at most {percent(policy.max_error)} of accepted answers are wrong. "
            f"{overall}\n{advice}"
        )
    (bound,) = certificate.bounds
    stages = " or ".join(str(stage.passes) for stage in manifest.ladder)
    sets = (
        "There were too few labels for the coverage asked, so every prediction set is complete."
        if any(cutoff == float("inf") for cutoff in manifest.calibration.cutoffs)
        else f"Prediction sets hold the truth for at least {percent(policy.coverage)} of cases."
    )
    return "\n".join(
        [
            f"CERTIFIED: {describe_promise(manifest)}",
            f"Of {cases:,} certification cases it accepted {certificate.accepted:,} "
            f"({percent(certificate.accepted / cases)}), and {bound.losses:,} of those were "
            f"wrong. {overall}",
            sets,
            f"Unfamiliar inputs go to review, and so do about {percent(manifest.guard.cost)} of "
            "familiar ones.",
            f"Passes per case: {stages}"
            + (f", {certificate.mean_passes:.1f} on average." if len(manifest.ladder) > 1 else "."),
            "These are averages over patients like those in this data. They promise nothing about "
            "one patient or one subgroup, or after a change of scanner or population.",
        ]
    )
