"""Where the batch lies in a tensor, and the cases on which a guess about that is checked."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from triagate.arrays import Floats
from triagate.runtime.network import Member
from triagate.runtime.noise import normal
from triagate.spec import Spec

TRIAL_KEY, TRIAL_DRAWS = "trial", 2
# With a tensor this large, one case fills a device, and a trial of six rows may not fit.
TOO_WIDE_TO_BATCH = 2**25


class NotBatchable(Exception):
    """The model must run one case and one pass at a time."""


@dataclass(frozen=True)
class Layout:
    """A tensor as outer x batch x inner in memory. `shape` has -1 on the axis with the batch."""

    shape: list[int]
    outer: int
    inner: int


def whole_layout(shape: Sequence[int]) -> Layout:
    """For one case at a time, where a tensor belongs to that case as a whole."""
    return Layout(list(shape), 1, math.prod(shape))


def batch_layout(two: Sequence[int], three: Sequence[int]) -> Layout:
    """From a tensor's shapes at batch sizes of two and three."""
    grown = np.flatnonzero(np.subtract(three, two))
    if len(grown) != 1 or math.prod(two) * 3 != math.prod(three) * 2:
        raise NotBatchable
    axis = int(grown[0])
    outer = math.prod(two[:axis])
    return Layout([*two[:axis], -1, *two[axis + 1 :]], outer, math.prod(two) // (2 * outer))


def trial_cases(spec: Spec) -> Floats:
    shape = spec.input.shape
    return normal("compile", 3 * math.prod(shape)).reshape(3, *shape)


def trial(member: Member, batches: list[Floats]) -> list[Floats]:
    """The outputs and features of all the batches."""
    results = [member.run(member.start(batch), range(TRIAL_DRAWS)) for batch in batches]
    return [np.concatenate(parts) for parts in zip(*results, strict=True)]
