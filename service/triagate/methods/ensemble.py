"""One pass per file, with dropout off. `softmax` is an ensemble of one."""

from pathlib import Path

from triagate.methods.members import compile_members
from triagate.runtime.loading import NetworkPlan
from triagate.spec import Spec


def compile_network(spec: Spec, source: Path, folder: Path) -> NetworkPlan:
    members = compile_members(spec, source, folder, "none")
    return NetworkPlan(members=members, passes=len(members), seed=spec.uncertainty.seed)
