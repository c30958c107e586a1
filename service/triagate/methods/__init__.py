"""Compiling the user's model into a trunk and T fixed passes.

A method is a choice of what varies inside a network. Several files, and augmentations, go with any.
"""

from pathlib import Path

from triagate.errors import SetupError
from triagate.methods.members import compile_members
from triagate.runtime.loading import NetworkPlan
from triagate.runtime.plan import Sampling
from triagate.spec import DEFAULT_PASSES, SAMPLED, Spec
from triagate.tasks import task_for

_SAMPLING: dict[str, Sampling] = {"mc_dropout": "dropout", "bayesian": "weights"}
_NOTHING_TO_SAMPLE = {
    "dropout": (
        "has no dropout in its graph, so mc_dropout has nothing to sample. A default torch export "
        "removes it: `triagate init` exports a checkpoint with its dropout kept. For a model "
        'trained without any, set uncertainty.insert_dropout = 0.2, or use method = "laplace".'
    ),
    "weights": (
        "draws no random weights, so bayesian has nothing to sample. Its layers must compute "
        "mu + sigma * torch.randn_like(mu) when it is exported."
    ),
}


def compile_network(spec: Spec, source: Path, folder: Path) -> NetworkPlan:
    """Read the model's files from `source`, and write the compiled ones into `folder`."""
    uncertainty, task = spec.uncertainty, task_for(spec)
    sampling = _SAMPLING.get(uncertainty.method, "none")
    members = compile_members(spec, source, folder, sampling)
    for file, member in zip(spec.model.files, members, strict=True):
        task.check_shape(member.output_shape, file)
        if sampling != "none" and not member.varies:
            raise SetupError(f"{file} {_NOTHING_TO_SAMPLE[sampling]}")
    passes = len(members) * (1 + len(uncertainty.augmentations))
    if uncertainty.method in SAMPLED:
        passes = max(passes, uncertainty.passes or DEFAULT_PASSES)
    return NetworkPlan(members=members, passes=passes, seed=uncertainty.seed, spatial=task.spatial)
