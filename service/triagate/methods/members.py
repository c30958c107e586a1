"""Compiling each of the model's files on its runtime."""

from pathlib import Path

from triagate.methods.onnx import member as onnx_member
from triagate.runtime.plan import MemberPlan, Sampling
from triagate.spec import Spec


def compile_members(spec: Spec, source: Path, folder: Path, sampling: Sampling) -> list[MemberPlan]:
    return [
        onnx_member.compile_member(source / file, spec, folder, f"member{n}", sampling != "none")
        for n, file in enumerate(spec.model.files)
    ]
