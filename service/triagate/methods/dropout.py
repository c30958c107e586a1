"""Monte Carlo dropout (Gal and Ghahramani 2016), with the same masks for every case."""

from pathlib import Path

from triagate.errors import SetupError
from triagate.methods.members import compile_members
from triagate.runtime.loading import NetworkPlan
from triagate.spec import DEFAULT_PASSES, Spec


def compile_network(spec: Spec, source: Path, folder: Path) -> NetworkPlan:
    members = compile_members(spec, source, folder, "dropout")
    for file, member in zip(spec.model.files, members, strict=True):
        if not member.varies:
            raise SetupError(
                f"{file} has no dropout in its graph, so mc_dropout has nothing to sample. A "
                "default torch export removes it: call model.eval(), then .train() on each "
                "Dropout module, and export again (with dynamo=False, also pass "
                'training=torch.onnx.TrainingMode.PRESERVE). Or use method = "softmax".'
            )
    passes = max(spec.uncertainty.passes or DEFAULT_PASSES, len(members))
    return NetworkPlan(members=members, passes=passes, seed=spec.uncertainty.seed)
