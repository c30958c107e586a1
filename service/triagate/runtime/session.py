"""An ONNX Runtime session that knows where it really runs."""

import logging
from pathlib import Path

import onnxruntime

from triagate.arrays import Array
from triagate.errors import SetupError
from triagate.runtime.device import Device, gpu_count
from triagate.runtime.launches import LIMITS
from triagate.runtime.onnx_buffers import Buffers, graph_options
from triagate.runtime.replay import GPU_THREAD, Feed, Replays, Run

_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
_NO_CUDA = (
    "ONNX Runtime cannot use CUDA here. It needs an NVIDIA driver and the CUDA libraries, which "
    '`pip install ".[gpu]"` brings.'
)
onnxruntime.set_default_logger_severity(4)  # failures arrive as exceptions
logger = logging.getLogger(__name__)


class Session:
    def __init__(self, model: Path | bytes, device: Device = "cpu", threads: int = 1) -> None:
        session = None
        if device != "cpu" and gpu_count():
            session = GPU_THREAD.submit(_on_gpu, model, threads).result()
            if session is None and device == "auto":
                logger.warning("Running on the CPU, though there is a GPU. %s", _NO_CUDA)
        if session is None and device == "cuda":
            raise SetupError(f"CUDA was asked for, and {_NO_CUDA}")
        self.device = "cuda" if session else "cpu"
        self._session = session or _open(model, threads, [_CPU])
        self._inputs = [value.name for value in self._session.get_inputs()]
        self._outputs = [value.name for value in self._session.get_outputs()]
        self._options = graph_options(-1) if session else None
        self._graphs = 0
        self._replays = Replays(self._plain, self._record) if LIMITS[self.device].sizes else None

    def run(self, feed: Feed) -> list[Array]:
        """Entries of `feed` that the graph does not take are ignored."""
        return (self._replays or self._plain)({name: feed[name] for name in self._inputs})

    def _plain(self, feed: Feed) -> list[Array]:
        results: list[Array] = self._session.run(self._outputs, feed, self._options)
        return results

    def _record(self, feed: Feed) -> Run:
        self._graphs += 1
        outputs = dict(zip(self._outputs, self._plain(feed), strict=True))
        return Buffers(self._session, self.device, self._graphs, feed, outputs).run


def _on_gpu(model: Path | bytes, threads: int) -> onnxruntime.InferenceSession | None:
    if _CUDA not in onnxruntime.get_available_providers():
        return None
    onnxruntime.preload_dlls()
    # TF32 would change the results that were certified in float32.
    cuda = {"use_tf32": 0, "cudnn_conv_algo_search": "HEURISTIC"}
    for graphs in (1, 0):  # refused for a model with branches, or with a layer left on the CPU
        try:
            session = _open(model, threads, [(_CUDA, cuda | {"enable_cuda_graph": graphs}), _CPU])
        except Exception as error:  # ONNX Runtime's errors share no other base
            if not graphs:
                logger.warning("ONNX Runtime could not load the model on the GPU: %s", error)
        else:
            return session if _CUDA in session.get_providers() else None
    return None


def _open(
    model: Path | bytes, threads: int, providers: list[object]
) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(model, options, providers, enable_fallback=False)
    session._model_bytes = None  # a second copy of the weights, kept only for that fallback
    return session
