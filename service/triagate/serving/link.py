"""The service's end of a worker's socket, which decodes each message where it was received."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Any

from triagate.serving.messages import LENGTH

_USUAL_BYTES = 2**20  # a larger message gets a buffer of its own


class Link(asyncio.BufferedProtocol):
    def __init__(self, decode: Callable[[memoryview], Any]) -> None:
        self._decode = decode
        self._buffer = self._usual = memoryview(bytearray(_USUAL_BYTES))
        self._filled = 0
        self._messages: deque[Any] = deque()
        self._changed = asyncio.Event()
        self._ended = False

    async def receive(self) -> Any:
        """Raises EOFError once the worker has gone."""
        while not self._messages:
            if self._ended:
                raise EOFError
            self._changed.clear()
            await self._changed.wait()
        return self._messages.popleft()

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer[self._filled :]

    def buffer_updated(self, nbytes: int) -> None:
        self._filled += nbytes
        while self._filled >= LENGTH.size:
            buffer, filled = self._buffer, self._filled
            end = LENGTH.size + LENGTH.unpack_from(buffer)[0]
            if end > len(buffer):
                self._buffer = memoryview(bytearray(end))
                self._buffer[:filled] = buffer[:filled]
            if end > filled:
                return
            self._messages.append(self._decode(buffer[LENGTH.size : end]))
            self._changed.set()
            self._buffer, self._filled = self._usual, filled - end
            self._usual[: self._filled] = buffer[end:filled]

    def connection_lost(self, exc: Exception | None) -> None:
        self._ended = True
        self._changed.set()
