"""uvicorn's connection, with limits on stalling, and short cuts for `POST /predict`.

One loop looks over them all each second, so that no request pays for a timer.
"""

import asyncio
import time
from collections.abc import Collection

from starlette.types import Send
from uvicorn.protocols.http.flow_control import HIGH_WATER_LIMIT
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

IDLE_SECONDS = 75  # between requests; longer than load balancers wait, so that they hang up first
STALL_SECONDS = 15  # for a first request's headers, and for each step of a body or a reply
STEP_BYTES = 2**16
_MAX_HEADER_BYTES = 2**16
_ANSWER = b"HTTP/1.1 200 OK\r\n%scontent-type: application/json\r\ncontent-length: %d\r\n\r\n%s"


class Connection(HttpToolsProtocol):
    _body_bytes = 0
    _header_bytes = 0  # since a request began, or its body last grew
    _mark: tuple[object, ...] = ()
    _marked_at = 0.0

    def data_received(self, data: bytes | memoryview) -> None:
        scope, body = self.scope, self._body_bytes
        HttpToolsProtocol.data_received(self, data)
        if self.scope is not scope or self._body_bytes != body:
            self._header_bytes = 0
            return
        self._header_bytes += len(data)  # uvicorn would keep any amount of headers or trailers
        if self._header_bytes > _MAX_HEADER_BYTES:
            self.send_400_response("The request's headers are too large.")

    def on_body(self, body: bytes) -> None:
        self._body_bytes += len(body)
        cycle = self.cycle
        if len(body) > HIGH_WATER_LIMIT and not (cycle.body or cycle.response_complete):
            cycle.body, body = body, b""  # type: ignore[assignment]  # or it would be copied twice
        HttpToolsProtocol.on_body(self, body)

    def on_response_complete(self) -> None:
        if self.pipeline:
            HttpToolsProtocol.on_response_complete(self)
        elif not self.transport.is_closing():
            self.flow.resume_reading()  # and no timer, since `end_stalled` ends idle connections

    def end_if_stalled(self, now: float) -> None:
        """It has stalled once its mark stays the same for too long."""
        cycle, limit = self.cycle, STALL_SECONDS
        if unsent := self.transport.get_write_buffer_size():
            mark: tuple[object, ...] = ("reply", cycle, unsent // STEP_BYTES)
        elif cycle is None:
            mark = ("headers",)
        elif cycle.response_complete:  # what arrives now is headers, or a body that was refused
            mark, limit = ("idle", cycle), IDLE_SECONDS + STALL_SECONDS
        elif cycle.more_body and not self.flow.read_paused:
            mark = ("body", cycle, self._body_bytes // STEP_BYTES)
        else:
            mark = ("our turn", now)
        if mark != self._mark:
            self._mark, self._marked_at = mark, now
        elif now - self._marked_at > limit:
            self.transport.abort()


async def answer(send: Send, body: bytes) -> None:
    """A 200 with JSON, in one write. As two ASGI messages it would cost more than a small model."""
    cycle: RequestResponseCycle = send.__self__  # type: ignore[attr-defined]
    if cycle.flow.write_paused and not cycle.disconnected:
        await cycle.flow.drain()
    if cycle.disconnected:
        return
    fields = b"".join([b"%s: %s\r\n" % field for field in cycle.default_headers])
    fields += b"" if cycle.keep_alive else b"connection: close\r\n"
    cycle.transport.write(_ANSWER % (fields, len(body), body))
    cycle.response_started = cycle.response_complete = True
    cycle.message_event.set()
    if not cycle.keep_alive:
        cycle.transport.close()
    cycle.on_response()


async def end_stalled(connections: Collection[object]) -> None:
    while True:
        await asyncio.sleep(1)
        now = time.monotonic()
        for connection in list(connections):
            if isinstance(connection, Connection):
                connection.end_if_stalled(now)
