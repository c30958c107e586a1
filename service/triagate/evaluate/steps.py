"""The steps of `triagate evaluate`, in order."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from triagate.build.progress import Progress
from triagate.bundle import Bundle, open_bundle
from triagate.errors import SetupError
from triagate.evaluate import measures, robustness, strangers
from triagate.evaluate.cohort import Cohort, gather
from triagate.evaluate.conclusion import conclude
from triagate.evaluate.findings import FORMAT, Findings, Strangers, Stress
from triagate.evaluate.judges import Judge, judge_for
from triagate.evaluate.observed import Observed, Observer
from triagate.evaluate.planning import plan_targets
from triagate.evaluate.summary import summarise
from triagate.pipeline import Gate
from triagate.runtime.device import Device, core_count
from triagate.stats.intervals import Figure, mean


@np.errstate(all="ignore")  # a figure that the cases cannot give is NaN
def evaluate(
    *bundles: str | Path,
    data: str | Path,
    split: str | None = None,
    ood: str | Path | Sequence[str | Path] = (),
    ood_split: str | None = None,
    by: str | Sequence[str] = (),
    report: str | Path | None = None,
    galleries: bool = True,
    damage: int | None = None,
    device: Device = "auto",
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Judge bundles on the cases of `data` that none has seen. Gives what `--json` prints.

    `by` names the columns that make subgroups, in place of model.toml's. `damage` is how many
    cases the robustness test takes. `report` is an HTML file to write.
    """
    if not bundles:
        raise SetupError("Name at least one bundle.")
    if report and (Path(report).suffix.lower() != ".html" or not Path(report).parent.is_dir()):
        raise SetupError(f"The report must be an .html file in a folder that exists, not {report}.")
    opened, progress = [open_bundle(Path(path)) for path in bundles], progress or Progress()
    foreign = {
        Path(path): strangers.part_of(Path(path), opened[0].manifest.spec, ood_split or split)
        for path in ([ood] if isinstance(ood, str | Path) else ood)
    }
    found, chapters = [], []
    with ExitStack() as stack:
        columns = [by] if isinstance(by, str) else by
        cohorts, census = gather(opened, Path(data), split, columns, stack, progress)
        usual = min(robustness.usual_count(bundle.manifest.spec.input) for bundle in opened)
        for bundle, cohort in zip(opened, cohorts, strict=True):
            gate, judge = Gate(bundle, device, core_count()), judge_for(bundle.manifest.spec)
            seen, pace = observe(gate, judge, cohort, progress)
            met = [strangers.meet(bundle, *each, device, seen) for each in foreign.items()]
            count = usual if damage is None else damage
            stresses = robustness.stress(gate, judge, cohort, count, progress)
            findings = _findings(bundle, gate, judge, cohort, seen, pace, met, stresses)
            found.append((findings, conclude(findings, bundle.manifest, gate.ladder)))
            if report:
                from triagate.evaluate.report import chapter

                chapters.append(chapter(*found[-1], gate, judge, cohort, seen, galleries))

    source = Path(data).name + (f" ({split})" if split else "")
    progress.say(summarise(source, census, found))
    if report:
        from triagate.evaluate.report import write_report

        write_report(Path(report), source, census, chapters)
        warning = " It holds patient data." * any(each.galleries for each in chapters)
        progress.say(f"\nWrote {report}.{warning}")
    each = [{"conclusion": conclusion, **vars(findings)} for findings, conclusion in found]
    outcome = {"format": FORMAT, "data": source, "census": census, "bundles": each}
    # By way of JSON, which turns NaN into None.
    return dict(msgspec.json.decode(msgspec.json.encode(outcome)))


def observe(
    gate: Gate, judge: Judge, cohort: Cohort, progress: Progress
) -> tuple[Observed, Figure]:
    """Every case's outcome, and the milliseconds that the gate takes for one."""
    observer, paces = Observer(judge), []
    for batch in cohort.labelled.stream(cohort.rows, progress, "Evaluating"):
        start = time.perf_counter()
        decided = gate.decide(batch.cases)
        paces.append([1000 * (time.perf_counter() - start) / len(decided)] * len(decided))
        observer.add(decided, batch.truth)
    batches = np.repeat(np.arange(len(paces)), [len(each) for each in paces])
    return observer.finish(cohort.patients), mean(np.concatenate(paces), batches)


def _findings(
    bundle: Bundle,
    gate: Gate,
    judge: Judge,
    cohort: Cohort,
    seen: Observed,
    pace: Figure,
    met: list[Strangers],
    stresses: list[Stress],
) -> Findings:
    spec, marks, patients = gate.spec, seen.marks, seen.patients
    groups = [cohort.samples[row].subgroups for row in cohort.rows]
    return Findings(
        name=bundle.name,
        version=bundle.version,
        bundle=str(bundle.path),
        task=spec.task,
        method=spec.uncertainty.method,
        certified=gate.ladder.certificate.threshold is not None,
        fault=gate.fault,
        ladder=gate.ladder.name,
        passed_over=gate.passed_over,
        checks=measures.checks(seen, judge),
        gate=measures.gate(seen),
        reasons=dict(Counter(reason for each in seen.reasons for reason in each).most_common()),
        quality=judge.quality(marks, patients),
        calibration=measures.calibration(marks, patients),
        reliability=measures.reliability(seen),
        coverage=measures.coverage(marks, patients, spec.policy.coverage),
        error_detection=measures.error_detection(seen),
        risk_curve=measures.risk_curve(seen),
        classes=measures.by_class(seen, judge),
        subgroups={
            column: measures.by_subgroup(seen, judge, [each[column] for each in groups])
            for column in groups[0]
        },
        out_of_domain=met,
        robustness=stresses,
        planning=plan_targets(seen, gate.manifest, gate.ladder),
        device=gate.device,
        speed={"milliseconds": pace, "passes": mean(seen.passes, patients)},
    )
