"""Monte Carlo dropout (Gal and Ghahramani 2016), with the same masks for every case."""

from pathlib import Path

from triagate.errors import SetupError
from triagate.methods.onnx.member import compile_member
from triagate.runtime.plan import NetworkPlan
from triagate.spec import DEFAULT_PASSES, Spec


def compile_network(spec: Spec, source: Path, folder: Path) -> NetworkPlan:
    members = []
    for n, file in enumerate(spec.model.files):
        members.append(compile_member(source / file, spec, folder, f"member{n}", stochastic=True))
        if not members[-1].noise:
            raise SetupError(
                f"{file} has no dropout in its graph, so mc_dropout has nothing to sample. A "
                "default torch export removes it: call model.eval(), then .train() on each "
                "Dropout module, and export again (with dynamo=False, also pass "
                'training=torch.onnx.TrainingMode.PRESERVE). Or use method = "softmax".'
            )
    passes = max(spec.uncertainty.passes or DEFAULT_PASSES, len(members))
    return NetworkPlan(members=members, passes=passes, seed=spec.uncertainty.seed)
