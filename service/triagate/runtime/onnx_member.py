"""One network's trunk and head on ONNX Runtime.

The trunk takes `input` and gives the state: arrays of outer x cases x 1 x inner. The head takes
that state and the noise of some draws, and gives a row of output and of features for each case
and draw. Either may also take `rows`, its batch size, and `grid`, [1, cases, draws, 1].
"""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from triagate.arrays import Array, Floats
from triagate.runtime.device import Device
from triagate.runtime.network import State
from triagate.runtime.noise import expand
from triagate.runtime.plan import MemberPlan
from triagate.runtime.session import Session

# Input values per launch. On a CPU, small launches that stay in cache beat large ones.
_LAUNCH_VALUES = {"cpu": 2**16, "cuda": 2**25}


class OnnxMember:
    def __init__(
        self,
        plan: MemberPlan,
        folder: Path,
        key: str,
        draws: int,
        device: Device,
        threads: int,
        launch_values: int = 0,
    ) -> None:
        self._trunk = Session(folder / plan.trunk, device, threads)
        self._head = Session(folder / plan.head, device, threads) if plan.head else None
        self._noise = [expand(noise, f"{key}/{n}", draws) for n, noise in enumerate(plan.noise)]
        self.device = self._trunk.device
        self._budget = (launch_values or _LAUNCH_VALUES[self.device]) if plan.batched else 0

    def start(self, tensors: Floats) -> State:
        parts = [
            self._trunk.run({"input": tensors[cases], "rows": np.array([size], dtype=np.int64)})
            for cases, size in self._launches(len(tensors), self._budget // (4 * tensors[0].size))
        ]
        return [_joined(list(arrays), 1)[:, : len(tensors)] for arrays in zip(*parts, strict=True)]

    def run(self, state: State, draws: range) -> tuple[Floats, Floats]:
        if self._head is None:
            return state[0][0], state[1][0, :, 0]
        rows = max(1, self._budget // sum(array[:, 0].size for array in state))
        parts = [self._run_head(self._head, state, part, rows) for part in _cut(draws, rows)]
        return _joined([outputs for outputs, _ in parts], 1), parts[0][1]

    def _run_head(
        self, head: Session, state: State, draws: range, rows: int
    ) -> tuple[Floats, Floats]:
        count = state[0].shape[1]
        feed = {
            f"noise{n}": noise[:, :, draws.start : draws.stop]
            for n, noise in enumerate(self._noise)
        }
        outputs, features = [], []
        for cases, size in self._launches(count, rows // len(draws)):
            feed.update((f"state{n}", array[:, cases]) for n, array in enumerate(state))
            feed["rows"] = np.array([size * len(draws)], dtype=np.int64)
            feed["grid"] = np.array([1, size, len(draws), 1], dtype=np.int64)
            output, feature = head.run(feed)
            outputs.append(output.reshape(size, len(draws), -1))
            features.append(feature[:: len(draws)])
        return _joined(outputs, 0)[:count], _joined(features, 0)[:count]

    def _launches(self, count: int, most: int) -> Iterator[tuple[slice | Array, int]]:
        """Which cases go into each launch, and how many rows that makes."""
        if self.device == "cpu":
            for part in _cut(range(count), most):
                yield slice(part.start, part.stop), len(part)
            return
        # Each new shape is slow on a GPU, so the last launch repeats a case up to a power of two.
        for part in _cut(range(count), 2 ** int(math.log2(max(most, 1)))):
            size = 2 ** math.ceil(math.log2(len(part)))
            yield np.minimum(np.arange(size) + part.start, part.stop - 1), size


def _cut(whole: range, most: int) -> list[range]:
    most = max(most, 1)
    return [whole[start : start + most] for start in range(0, len(whole), most)]


def _joined(arrays: list[Array], axis: int) -> Array:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis)
