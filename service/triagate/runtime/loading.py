"""From a plan and its files to a running network."""

import math
from pathlib import Path

from triagate.runtime.device import Device
from triagate.runtime.members import load_member
from triagate.runtime.network import Network
from triagate.runtime.plan import MemberPlan
from triagate.spec import Section


class NetworkPlan(Section):
    members: list[MemberPlan]
    passes: int
    seed: int


def load_network(plan: NetworkPlan, folder: Path, device: Device, threads: int) -> Network:
    draws = math.ceil(plan.passes / len(plan.members))
    members = [
        load_member(member, folder, f"{plan.seed}/{n}", draws, device, threads)
        for n, member in enumerate(plan.members)
    ]
    return Network(members, plan.passes)
