"""One network on torch.

Under vmap over the draws, whatever comes before the first noise is computed once in a launch. A
torch model cannot be stopped part-way, so the state is the input, and a later stage runs the trunk
again. Where the passes cost little beside the trunk, all run at once, and the state is the result.
"""

import math
import threading
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from triagate.arrays import Array, Floats
from triagate.errors import SetupError
from triagate.runtime.architectures import build_architecture
from triagate.runtime.device import Device
from triagate.runtime.launches import LIMITS, ONE_ROW, Cases, Launcher, Limits, cut, joined
from triagate.runtime.network import State
from triagate.runtime.noise import Draws
from triagate.runtime.plan import TorchPlan
from triagate.runtime.replay import GPU_THREAD, Feed, Replays, Run
from triagate.runtime.torch_buffers import Buffers, choose_device
from triagate.runtime.torch_pass import FixedPass

# Each call from Python costs the same however small it is, so torch wants larger launches.
_CPU_LIMITS = Limits(2**22, 2**22)
_MOST_KEPT = 2**18  # values of one case's passes that may be computed ahead


class TorchMember:
    def __init__(
        self,
        plan: TorchPlan,
        folder: Path,
        key: str,
        draws: int,
        device: Device,
        threads: int,
        half: bool = False,
        limits: Limits | None = None,
    ) -> None:
        self._plan, self._draws, self._half = plan, draws, half
        self.device = choose_device(device)
        torch.set_num_threads(threads)
        self._model = build_architecture(plan.arch, folder).eval()
        try:
            self._model.load_state_dict(load_file(folder / plan.weights))
        except RuntimeError:
            raise SetupError(
                f"The bundle's weights no longer fit {plan.arch}. Install the library versions "
                "that it was built with, or build it again."
            ) from None
        if self.device == "cuda":
            GPU_THREAD.submit(self._model.cuda).result()
        for name in plan.sampled_modules:
            self._model.get_submodule(name).training = True
        self._noise = [Draws(noise, f"{key}/{n}", draws) for n, noise in enumerate(plan.noise)]

        limits = limits or (LIMITS[self.device] if LIMITS[self.device].sizes else _CPU_LIMITS)
        self._limits = limits if plan.batched else ONE_ROW
        self._launcher = Launcher(self._limits.sizes)
        self._lock = threading.Lock()  # a model may keep state between its layers
        self._launch: Run = Replays(self._plain, self._record) if limits.sizes else self._plain
        small = math.prod(plan.output_shape) * draws <= _MOST_KEPT
        cheap = plan.vectorised and small and plan.head_share * draws < 0.5
        self._ahead = cheap or not plan.noise

    def start(self, tensors: Floats) -> State:
        if not self._ahead:
            return [tensors[None]]
        outputs, features = self._passes(tensors, range(self._draws if self._noise else 1))
        return [outputs[None], features[None]]

    def run(self, state: State, draws: range) -> tuple[Floats, Floats]:
        if self._ahead:
            outputs, features = state[0][0], state[1][0]
            return outputs[:, draws.start : draws.stop], features[:, draws.start]
        outputs, features = self._passes(state[0][0], draws)
        return outputs, features[:, 0]

    def _passes(self, tensors: Floats, draws: range) -> list[Array]:
        """Outputs and features, each as cases x draws x values."""
        rows = self._limits.rows(1, self._plan.head_width)
        most = self._limits.rows(tensors[0].size, self._plan.trunk_width)
        weights = sum(noise.inner for noise in self._plan.noise if noise.shared)
        together = min(rows, self._limits.rows(1, weights or 1)) if self._plan.vectorised else 1
        parts = [
            self._part(tensors, part, min(most, rows // len(part))) for part in cut(draws, together)
        ]
        return [joined(list(arrays), 1) for arrays in zip(*parts, strict=True)]

    def _part(self, tensors: Floats, draws: range, most: int) -> list[Array]:
        noise = {f"noise{n}": noise.take(draws) for n, noise in enumerate(self._noise)}

        def launch(cases: Cases) -> list[Array]:
            with self._lock:
                return self._launch({"input": tensors[cases], **noise})

        return self._launcher.run(launch, len(draws), len(tensors), most, axis=0)

    def _plain(self, feed: Feed) -> list[Array]:
        tensors = [torch.from_numpy(np.array(array)).to(self.device) for array in feed.values()]
        return [result.cpu().numpy() for result in self._forward(tensors)]

    def _record(self, feed: Feed) -> Run:
        return Buffers(self._forward, self.device, feed).run

    def _forward(self, inputs: list[Tensor]) -> list[Tensor]:
        batch, *noise = inputs

        def one_draw(noise: list[Tensor]) -> list[Tensor]:
            output, features = FixedPass(self._plan, noise, self._half).forward(self._model, batch)
            return [output.float().reshape(len(batch), -1), features]

        with torch.no_grad():
            if noise and noise[0].shape[2] > 1:
                results = torch.func.vmap(one_draw, in_dims=2, out_dims=1)(noise)
            else:
                results = [part[:, None] for part in one_draw([draw[:, :, 0] for draw in noise])]
        return [result.contiguous() for result in results]
