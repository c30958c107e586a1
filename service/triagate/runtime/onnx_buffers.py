"""The fixed buffers of one shape of launch on ONNX Runtime."""

import ctypes
import weakref

import numpy as np
from onnxruntime import InferenceSession, OrtValue, RunOptions

from triagate.arrays import Array
from triagate.runtime.device import gpu_count
from triagate.runtime.replay import Feed


class Buffers:
    """With CUDA graphs on, the first run is captured under the number `graph`."""

    def __init__(
        self, session: InferenceSession, device: str, graph: int, inputs: Feed, outputs: Feed
    ) -> None:
        self._session, self._options = session, graph_options(graph)
        self._binding = session.io_binding()
        self._staging = {name: _pinned_like(array) for name, array in inputs.items()}
        self._values = {
            name: OrtValue.ortvalue_from_shape_and_type(array.shape, array.dtype.type, device)
            for name, array in {**inputs, **outputs}.items()
        }
        for name in inputs:
            self._binding.bind_ortvalue_input(name, self._values[name])
        for name in outputs:
            self._binding.bind_ortvalue_output(name, self._values[name])
        self.run(inputs)

    def run(self, feed: Feed) -> list[Array]:
        for name, staging in self._staging.items():
            staging[...] = feed[name]
            self._values[name].update_inplace(staging)
        self._binding.synchronize_inputs()
        self._session.run_with_iobinding(self._binding, self._options)
        self._binding.synchronize_outputs()
        results: list[Array] = self._binding.copy_outputs_to_cpu()
        return results


def graph_options(graph: int) -> RunOptions:
    """-1 runs without a CUDA graph."""
    options = RunOptions()
    options.add_run_config_entry("gpu_graph_id", str(graph))
    return options


def _pinned_like(array: Array) -> Array:
    """Memory that a GPU reads directly. Where the driver gives none, ordinary memory serves."""
    if not gpu_count():
        return np.empty_like(array, order="C")
    driver, address = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    if driver.cuMemAllocHost_v2(ctypes.byref(address), ctypes.c_size_t(array.nbytes)):
        return np.empty_like(array, order="C")
    memory = (ctypes.c_byte * array.nbytes).from_address(address.value or 0)
    weakref.finalize(memory, driver.cuMemFreeHost, address).atexit = False
    return np.ctypeslib.as_array(memory).view(array.dtype).reshape(array.shape)
