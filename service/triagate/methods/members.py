"""Compiling each of the model's files on its runtime, which is imported only then."""

from collections.abc import Callable
from pathlib import Path

from triagate.runtime.members import torch_extra
from triagate.runtime.plan import MemberPlan, Sampling
from triagate.spec import Spec


def compile_members(spec: Spec, source: Path, folder: Path, sampling: Sampling) -> list[MemberPlan]:
    compile_member: Callable[[Spec, int, Path, Path, Sampling], MemberPlan]
    if spec.model.runtime == "torch":
        with torch_extra():
            from triagate.methods.pytorch.member import compile_member
    else:
        from triagate.methods.onnx.member import compile_member

    return [compile_member(spec, n, source, folder, sampling) for n in range(len(spec.model.files))]
