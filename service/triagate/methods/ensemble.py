"""One pass per file, with dropout off. `softmax` is an ensemble of one."""

from pathlib import Path

from triagate.methods.onnx.member import compile_member
from triagate.runtime.plan import NetworkPlan
from triagate.spec import Spec


def compile_network(spec: Spec, source: Path, folder: Path) -> NetworkPlan:
    members = [
        compile_member(source / file, spec, folder, f"member{n}", stochastic=False)
        for n, file in enumerate(spec.model.files)
    ]
    return NetworkPlan(members=members, passes=len(members), seed=spec.uncertainty.seed)
