"""An ONNX Runtime session that knows where it really runs."""

from collections.abc import Mapping
from pathlib import Path

import onnxruntime

from triagate.arrays import Array
from triagate.errors import SetupError
from triagate.runtime.device import Device, gpu_count

_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
onnxruntime.set_default_logger_severity(4)  # failures arrive as exceptions


class Session:
    def __init__(self, model: Path | bytes, device: Device = "cpu", threads: int = 1) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        providers: list[object] = [_CPU]
        if device != "cpu" and _CUDA in onnxruntime.get_available_providers() and gpu_count():
            onnxruntime.preload_dlls()
            # TF32 would change the results that were certified in float32.
            providers.insert(0, (_CUDA, {"use_tf32": 0, "cudnn_conv_algo_search": "HEURISTIC"}))
        self._session = onnxruntime.InferenceSession(model, options, providers)
        self._session.disable_fallback()
        self.device = "cuda" if _CUDA in self._session.get_providers() else "cpu"
        if device == "cuda" and self.device != "cuda":
            raise SetupError(
                "CUDA was asked for, and ONNX Runtime cannot use it here. It needs an NVIDIA "
                'driver and the CUDA libraries, which `pip install ".[gpu]"` brings.'
            )
        self.inputs: dict[str, list[int | str]] = {
            value.name: value.shape for value in self._session.get_inputs()
        }
        self._outputs = [value.name for value in self._session.get_outputs()]

    def run(self, feed: Mapping[str, Array]) -> list[Array]:
        """Entries of `feed` that the graph does not take are ignored."""
        results: list[Array] = self._session.run(
            self._outputs, {name: feed[name] for name in self.inputs}
        )
        return results
