"""torch's side of the GPU: choosing it, and the fixed buffers of one shape of launch."""

import logging
from collections.abc import Callable

import torch
from torch import Tensor

from triagate.arrays import Array
from triagate.errors import SetupError
from triagate.runtime.device import Device, gpu_count
from triagate.runtime.replay import Feed

_NO_CUDA = "torch cannot use CUDA here. It needs an NVIDIA driver and a CUDA build of torch."
_WARMING_RUNS = 2

logger = logging.getLogger(__name__)
# Graphs run one at a time, and their results are copied out at once, so all share their memory.
_graphs: list[torch.cuda.CUDAGraph] = []


def choose_device(device: Device) -> str:
    if device != "cpu" and torch.cuda.is_available():
        # TF32 would change the results that were certified in float32.
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
        return "cuda"
    if device == "cuda":
        raise SetupError(f"CUDA was asked for, and {_NO_CUDA}")
    if device == "auto" and gpu_count():
        logger.warning("Running on the CPU, though there is a GPU. %s", _NO_CUDA)
    return "cpu"


class Buffers:
    """On a GPU, `forward` is captured as a CUDA graph, and Python never runs it again."""

    def __init__(
        self, forward: Callable[[list[Tensor]], list[Tensor]], device: str, feed: Feed
    ) -> None:
        self._forward = forward
        self._staging = [_host(torch.tensor(array), device) for array in feed.values()]
        self._inputs = [staging.to(device, copy=True) for staging in self._staging]
        self._graph: torch.cuda.CUDAGraph | None = None
        self._outputs = self._capture() if device == "cuda" else forward(self._inputs)
        self._results = [_host(output, device) for output in self._outputs]

    def run(self, feed: Feed) -> list[Array]:
        for array, staging, buffer in zip(feed.values(), self._staging, self._inputs, strict=True):
            staging.numpy()[...] = array
            buffer.copy_(staging, non_blocking=True)
        if self._graph:
            self._graph.replay()
        else:
            self._outputs = self._forward(self._inputs)
        for result, output in zip(self._results, self._outputs, strict=True):
            result.copy_(output, non_blocking=True)
        if self._graph:
            torch.cuda.synchronize()
        return [result.numpy().copy() for result in self._results]

    def _capture(self) -> list[Tensor]:
        side = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(_WARMING_RUNS):
                self._forward(self._inputs)
        torch.cuda.current_stream().wait_stream(side)
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph, pool=_graphs[0].pool() if _graphs else None):
            outputs = self._forward(self._inputs)
        _graphs[:] = _graphs or [self._graph]
        return outputs


def _host(values: Tensor, device: str) -> Tensor:
    pinned = torch.empty(values.shape, dtype=values.dtype, pin_memory=device == "cuda")
    return pinned.copy_(values)
