"""From a plan and its files to a running network."""

import math
from pathlib import Path

import numpy as np

from triagate.runtime.augmented import Augmented
from triagate.runtime.device import Device, Precision
from triagate.runtime.laplace import Laplace, Link
from triagate.runtime.members import load_member
from triagate.runtime.network import Member, Network
from triagate.runtime.plan import MemberPlan, OnnxPlan
from triagate.runtime.tiled import Tiled
from triagate.spec import Section, Spec
from triagate.stats.laplace import Posterior


class NetworkPlan(Section):
    members: list[MemberPlan]
    passes: int
    seed: int
    spatial: bool = False  # outputs are maps over the input
    posteriors: list[str] = []  # for Laplace, a file for each member
    link: Link = "none"
    int8: list[OnnxPlan] = []  # the members again, quantised


def load_network(
    plan: NetworkPlan,
    spec: Spec,
    folder: Path,
    device: Device,
    threads: int,
    precision: Precision = "float32",
) -> Network:
    augmentations = spec.uncertainty.augmentations
    draws = math.ceil(plan.passes / len(plan.members) / (1 + len(augmentations)))
    members: list[Member] = []
    for n, member_plan in enumerate(plan.int8 if precision == "int8" else plan.members):
        key = f"{plan.seed}/{n}"
        member = load_member(
            member_plan, folder, key, draws, device, threads, precision == "float16"
        )
        if plan.posteriors:
            posterior = Posterior(**np.load(folder / plan.posteriors[n]))
            member = Laplace(member, posterior, plan.link, key, draws)
        members.append(member)
    members += [
        Augmented(member, augmentation, spec.input, plan.spatial)
        for augmentation in augmentations
        for member in members
    ]
    if spec.input.tile:
        members = [Tiled(member, spec.input.tile, spec.input.overlap) for member in members]
    return Network(members, plan.passes, len(spec.classes) if plan.spatial else 0)
