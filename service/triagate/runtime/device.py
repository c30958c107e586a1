"""Which processors there are."""

import ctypes
import math
import os
from pathlib import Path
from typing import Literal

Device = Literal["auto", "cpu", "cuda"]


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
    except (OSError, ValueError):  # no cgroup, or a quota of "max"
        return cores
