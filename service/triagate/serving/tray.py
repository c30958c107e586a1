"""Memory that the service shares with one worker, for what is too large to send cheaply.

A socket would have the kernel clear new pages for it, and copy it in and out in many turns. The
two take turns on it: a batch's inputs, and then its outcomes.
"""

import ctypes
import mmap
import os

_BYTES = 2**25  # only those that are used take memory
_LEAST_BYTES = 2**16
_CLOSE_ON_EXEC = 1


class Tray:
    def __init__(self, descriptor: int | None = None) -> None:
        """Without a descriptor it holds nothing, and all goes by the socket."""
        self.view = memoryview(b"" if descriptor is None else mmap.mmap(descriptor, _BYTES))

    def put(self, content: bytes | memoryview, place: int = 0) -> bool:
        """False if it is small, or does not fit."""
        if fits := _LEAST_BYTES <= len(content) <= len(self.view) - place:
            self.view[place : place + len(content)] = content
        return fits


def new_memory() -> int | None:
    """None but on Linux. Elsewhere it would need a file, and inputs never go to disk."""
    # Portable builds of Python lack os.memfd_create.
    create = getattr(ctypes.CDLL(None), "memfd_create", None)
    if create is None or (descriptor := int(create(b"tray", _CLOSE_ON_EXEC))) < 0:
        return None
    os.ftruncate(descriptor, _BYTES)
    return descriptor
