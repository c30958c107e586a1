"""From a plan and its files to a running network."""

import math
from pathlib import Path

from triagate.runtime.device import Device
from triagate.runtime.network import Network
from triagate.runtime.onnx_member import OnnxMember
from triagate.runtime.plan import NetworkPlan


def load_network(plan: NetworkPlan, folder: Path, device: Device, threads: int) -> Network:
    draws = math.ceil(plan.passes / len(plan.members))
    members = [
        OnnxMember(member, folder, f"{plan.seed}/{n}", draws, device, threads)
        for n, member in enumerate(plan.members)
    ]
    return Network(members, plan.passes)
