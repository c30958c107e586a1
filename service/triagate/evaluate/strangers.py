"""Out-of-domain cases, which need no labels: none of them should be accepted."""

from pathlib import Path

import numpy as np

from triagate.arrays import Floats
from triagate.bundle import Bundle
from triagate.datasets import open_samples
from triagate.errors import BadInput, SetupError
from triagate.evaluate.findings import Strangers
from triagate.evaluate.judges.base import Figures
from triagate.evaluate.observed import Observed, by_score, measured, scores_of
from triagate.pipeline.offline import decide_files
from triagate.runtime.device import Device
from triagate.spec import Spec
from triagate.stats.detection import auroc, fpr_at_95
from triagate.stats.intervals import share
from triagate.stats.resampling import bootstrap


def part_of(path: Path, spec: Spec, split: str | None) -> str | None:
    """`split` applies only to a file that has parts, since --ood may name several kinds."""
    try:
        open_samples(path, spec, None, labelled=False)
    except SetupError:
        if path.suffix.lower() != ".npz":
            raise
        try:
            open_samples(path, spec, split, labelled=False)
        except SetupError as error:
            raise SetupError(str(error).replace("--split", "--ood-split")) from None
        return split
    return None


def meet(
    bundle: Bundle, path: Path, split: str | None, device: Device, seen: Observed
) -> Strangers:
    rows, accepted, refusals = [], [], []
    for source, outcome in decide_files(bundle, [path], split, device):
        if isinstance(outcome, BadInput):
            refusals.append(f"{source}: {outcome}")
        else:
            rows.append(scores_of(outcome.result))
            accepted.append(outcome.result.decision == "accept")
    if not rows:
        raise SetupError(f"{bundle.name} can read no case of {path}. {refusals[0]}")

    theirs, own = by_score(rows), np.arange(len(rows))
    patients = np.r_[seen.patients, seen.patients.max() + 1 + own]
    strange = np.arange(len(patients)) >= len(seen.patients)

    def of(name: str) -> Figures:
        scores = np.r_[seen.scores[name], theirs[name]]

        def statistics(weights: Floats) -> dict[str, Floats]:
            drawn = scores, strange, weights
            return {"auroc": auroc(*drawn), "fpr_at_95": fpr_at_95(*drawn)}

        return bootstrap(statistics, patients)

    detection = {name: of(name) for name in measured(seen.scores)}
    return Strangers(path.name, len(rows), len(refusals), share(np.array(accepted), own), detection)
