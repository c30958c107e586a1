"""Loading one member on its runtime."""

from pathlib import Path

from triagate.runtime.device import Device
from triagate.runtime.network import Member
from triagate.runtime.onnx_member import OnnxMember
from triagate.runtime.plan import MemberPlan


def load_member(
    plan: MemberPlan, folder: Path, key: str, draws: int, device: Device, threads: int
) -> Member:
    """`key` seeds its noise, and `draws` is how many it will be asked for."""
    return OnnxMember(plan, folder, key, draws, device, threads)
