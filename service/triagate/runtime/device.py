"""Which processors there are."""

import ctypes
import math
import os
import platform
from pathlib import Path
from typing import Literal

Device = Literal["auto", "cpu", "cuda"]
Precision = Literal["float32", "float16", "int8"]

_KERNEL_FLAGS = {"avx2", "avx_vnni", "avx512bw", "avx512_vnni", "amx_int8", "asimddp", "i8mm"}


def gpu_count() -> int:
    """Asks the driver: ONNX Runtime lists CUDA even on a machine that has none."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int()
    failed = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    return 0 if failed else count.value


def core_count() -> int:
    """The cores that this process may use, within its container's quota."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(cores, math.ceil(int(quota) / int(period)))
    except OSError, ValueError:  # no cgroup, or a quota of "max"
        return cores


def processor_kind(device: str) -> str:
    """What decides the kernels that reduced precision runs on, and so their rounding."""
    if device == "cuda":
        return device
    try:
        with Path("/proc/cpuinfo").open() as lines:
            flags = next((line for line in lines if line.startswith(("flags", "Features"))), "")
    except OSError:  # not Linux: the probes are then the only check beyond the architecture
        flags = ""
    return "+".join([platform.machine(), *sorted(_KERNEL_FLAGS.intersection(flags.split()))])
