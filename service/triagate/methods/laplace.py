"""Fitting each member's last-layer posterior on the tuning split."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from triagate.arrays import Array, Floats, finite_rows
from triagate.errors import SetupError
from triagate.runtime.laplace import Link, undo
from triagate.runtime.loading import NetworkPlan
from triagate.runtime.network import Member
from triagate.stats.laplace import fit_posterior
from triagate.tasks import Task


def add_posteriors(
    plan: NetworkPlan,
    members: Sequence[Member],
    task: Task,
    batches: Iterable[tuple[Floats, Sequence[Array]]],
    folder: Path,
) -> NetworkPlan:
    runs = []
    truth: list[Array] = []
    for tensors, labels in batches:
        runs.append([member.run(member.start(tensors), range(1)) for member in members])
        truth += labels
    files: list[str] = []
    link: Link = "none"
    for parts in zip(*runs, strict=True):
        outputs, features = map(np.concatenate, zip(*parts, strict=True))
        valid = finite_rows(outputs) & finite_rows(features)
        if valid.sum() < 2:
            raise SetupError("The model's outputs are NaN or infinite. Check [input].")
        outputs, known = outputs[valid], list(np.array(truth)[valid])
        task.tune(outputs, known)  # for its checks: the link below would hide a wrong model.output
        if task.spec.model.output == "probabilities":
            link = "softmax" if task.exclusive and outputs.shape[2] > 1 else "sigmoid"
        curvature = task.curvature(outputs[:, 0], known)
        posterior = fit_posterior(features[valid], undo(link, outputs[:, 0]), curvature)
        files.append(f"member{len(files)}-posterior.npz")
        np.savez(folder / files[-1], **vars(posterior))
    return plan.model_copy(update={"posteriors": files, "link": link})
