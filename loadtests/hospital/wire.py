"""A bare HTTP client. The load shares its cores with the servers, so it must cost little."""

import asyncio
from typing import NamedTuple

import httptools
from msgspec import json

NO_REPLY = 0
_TIMEOUT = 60


class Reply(NamedTuple):
    status: int
    body: bytes

    def json(self):
        return json.decode(self.body)


class _Connection(asyncio.Protocol):
    def __init__(self):
        self.parser, self.parts, self.reply = httptools.HttpResponseParser(self), [], None

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.parser.feed_data(data)

    def on_body(self, part):
        self.parts.append(part)

    def on_message_complete(self):
        if not self.parser.should_keep_alive():
            self.transport.close()
        self._answer(Reply(self.parser.get_status_code(), b"".join(self.parts)))
        self.parts = []

    def connection_lost(self, error):
        self._answer(Reply(NO_REPLY, b""))

    def _answer(self, reply):
        if self.reply and not self.reply.done():
            self.reply.set_result(reply)


class Client:
    """One key at one local port, with as many connections as there are requests in flight."""

    def __init__(self, port, key):
        self._port, self._idle = port, []
        self._head = f" HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {key}\r\n"

    async def send(self, method, path, body=b"", headers=""):
        """Never retries. The status is NO_REPLY if the connection failed or timed out."""
        loop = asyncio.get_running_loop()
        while self._idle and self._idle[-1].transport.is_closing():
            self._idle.pop()
        if self._idle:
            connection = self._idle.pop()
        else:
            try:
                _, connection = await loop.create_connection(_Connection, "127.0.0.1", self._port)
            except OSError:
                return Reply(NO_REPLY, b"")
            if connection.transport.is_closing():
                return Reply(NO_REPLY, b"")
        head = f"{method} {path}{self._head}{headers}Content-Length: {len(body)}\r\n\r\n"
        connection.reply = loop.create_future()
        connection.transport.write(head.encode() + body)
        timer = loop.call_later(_TIMEOUT, connection.transport.abort)
        try:
            reply = await connection.reply
        except asyncio.CancelledError:
            connection.transport.abort()
            raise
        finally:
            timer.cancel()
        self._idle.append(connection)
        return reply

    async def predict(self, content, idempotency_key=None):
        headers = f"Idempotency-Key: {idempotency_key}\r\n" if idempotency_key else ""
        return await self.send("POST", "/predict", content, headers)

    async def post(self, path, **fields):
        return await self.send(
            "POST", path, json.encode(fields), "Content-Type: application/json\r\n"
        )

    def close(self):
        for connection in self._idle:
            connection.transport.abort()
