"""Starting worker processes. It imports little, so that they can start before the service does."""

import asyncio
import ctypes
import os
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress

from triagate.runtime.device import Device, core_count, gpu_count
from triagate.serving.tray import Tray, new_memory

Spawned = tuple[asyncio.subprocess.Process, socket.socket, Tray]

# Or glibc maps each large buffer afresh, and its page faults take a third of a large image's time.
_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**27)}
_MALLOPT = {"MALLOC_MMAP_THRESHOLD_": -3, "MALLOC_TRIM_THRESHOLD_": -1}
_early: list[Spawned] = []


def reuse_large_buffers() -> None:
    """What workers get from their environment, for this process, which is running already."""
    with suppress(AttributeError):  # another C library
        for name, size in _ALLOCATOR.items():
            if name not in os.environ:
                ctypes.CDLL(None).mallopt(_MALLOPT[name], int(size))


async def spawn(environment: dict[str, str]) -> Spawned:
    """A worker that waits to be told what to load, our end of its socket, and its tray."""
    return _early.pop() if _early and not environment else await _spawn(environment)


@asynccontextmanager
async def head_start(device: Device, workers: int | None) -> AsyncIterator[None]:
    """The first workers do their imports while this process does its own."""
    if device == "cpu" or not gpu_count():  # a GPU's worker needs an environment of its own
        _early.extend([await _spawn({}) for _ in range(workers or core_count())])
    try:
        yield
    finally:
        while _early:  # the service failed to start
            process, link, _ = _early.pop()
            link.close()
            await process.wait()


async def _spawn(environment: dict[str, str]) -> Spawned:
    ours, theirs = socket.socketpair()
    for end in (ours, theirs):  # a large input then takes fewer turns of the event loop
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**22)
    with theirs, ExitStack() as closing:
        passed = [theirs.fileno()]
        if (memory := new_memory()) is not None:
            closing.callback(os.close, memory)
            passed.append(memory)
        tray = Tray(memory)
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "triagate.serving.worker", *map(str, passed)),
            pass_fds=passed,
            stdin=asyncio.subprocess.DEVNULL,
            env={**_ALLOCATOR, **os.environ, "OPENBLAS_NUM_THREADS": "1", **environment},
        )
    return process, ours, tray
