"""One network's trunk and head on ONNX Runtime.

The trunk takes `input` and gives the state: arrays of outer x cases x 1 x inner. The head takes
that state and the noise of some draws, and gives a row of output and of features for each case
and draw. Where the noise is on the weights, each draw has a head of its own.
"""

from pathlib import Path

from triagate.arrays import Array, Floats
from triagate.runtime.device import Device
from triagate.runtime.launches import (
    LIMITS,
    ONE_ROW,
    Cases,
    Launcher,
    Limits,
    cut,
    joined,
    rows_for_weights,
)
from triagate.runtime.network import State
from triagate.runtime.noise import Draws, drawn
from triagate.runtime.plan import OnnxPlan
from triagate.runtime.session import Session


class OnnxMember:
    def __init__(
        self,
        plan: OnnxPlan,
        folder: Path,
        key: str,
        draws: int,
        device: Device,
        threads: int,
        half: bool = False,
        limits: Limits | None = None,
    ) -> None:
        self._plan = plan
        self._trunk = Session(_graph(folder / plan.trunk, half), device, threads)
        self.device = self._trunk.device
        device = "cuda" if self.device == "cuda" else "cpu"  # the head must not land elsewhere
        self._noise = {
            f"noise{n}": Draws(noise, f"{key}/{n}", draws)
            for n, noise in enumerate(plan.noise)
            if not noise.shared
        }
        self._head_a_draw = len(self._noise) < len(plan.noise)
        self._heads = []
        if plan.head and self._head_a_draw:
            from triagate.runtime.onnx_variants import read_graph, with_constants

            graph = read_graph(folder / plan.head, half)
            for draw in range(draws):
                sample = {
                    f"noise{n}": drawn(noise, f"{key}/{n}", draw)[:, None, None]
                    for n, noise in enumerate(plan.noise)
                    if noise.shared
                }
                self._heads.append(Session(with_constants(graph, sample), device, threads))
        elif plan.head:
            self._heads.append(Session(_graph(folder / plan.head, half), device, threads))
        self._limits = (limits or LIMITS[self.device]) if plan.batched else ONE_ROW
        self._launcher = Launcher(self._limits.sizes)
        self._unpadded = not self._limits.sizes
        self._least_rows = 1
        if self._limits is LIMITS["cpu"]:
            size = (folder / plan.trunk).stat().st_size
            self._least_rows = rows_for_weights(size, plan.trunk_width)

    def start(self, tensors: Floats) -> State:
        def launch(cases: Cases) -> list[Array]:
            return self._trunk.run({"input": tensors[cases]})

        most = max(self._limits.rows(4 * tensors[0].size, self._plan.trunk_width), self._least_rows)
        if self._unpadded and len(tensors) <= most:
            return launch(slice(None))
        return self._launcher.run(launch, "trunk", len(tensors), most, axis=1)

    def run(self, state: State, draws: range) -> tuple[Floats, Floats]:
        if not self._heads:
            return state[0][0], state[1][0, :, 0]
        rows = self._limits.rows(
            sum(array.size for array in state) // state[0].shape[1], self._plan.head_width
        )
        if len(draws) <= (1 if self._head_a_draw else rows):
            outputs, features = self._run_head(state, draws, rows // len(draws))
            return outputs, features
        parts = [
            self._run_head(state, part, rows // len(part))
            for part in cut(draws, 1 if self._head_a_draw else rows)
        ]
        return joined([outputs for outputs, _ in parts], 1), parts[0][1]

    def _run_head(self, state: State, draws: range, most: int) -> list[Array]:
        turn = draws.start if self._head_a_draw else 0
        feed = {name: noise.take(draws) for name, noise in self._noise.items()}

        def launch(cases: Cases) -> list[Array]:
            feed.update((f"state{n}", array[:, cases]) for n, array in enumerate(state))
            size = feed["state0"].shape[1]
            output, features = self._heads[turn].run(feed)
            return [output.reshape(size, len(draws), -1), features[:: len(draws)]]

        if self._unpadded and state[0].shape[1] <= most:
            return launch(slice(None))
        return self._launcher.run(launch, (turn, len(draws)), state[0].shape[1], most, axis=0)


def _graph(path: Path, half: bool) -> Path | bytes:
    if not half:
        return path
    from triagate.runtime.onnx_variants import read_graph

    return read_graph(path, half)
