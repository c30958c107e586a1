"""The front door: checks the key, its rate and its role before any body is read, and counts.

It answers `POST /predict` and the probes itself. The other routes need FastAPI, which takes longer
to import than the rest takes to start, so they are built in a thread once the service is up.
"""

import asyncio
import time
from collections.abc import Awaitable
from functools import cached_property

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from triagate.api import predict
from triagate.api.connections import answer
from triagate.api.problems import problem
from triagate.api.replies import reply
from triagate.errors import TriagateError, Unauthenticated, Unavailable
from triagate.hospital.receiver import Receiver
from triagate.serving.service import Service

_PROBES = {"/healthz", "/readyz"}
_PUBLIC = {*_PROBES, "/docs", "/openapi.json", "/console"}
_PUBLIC_FOLDERS = ("/docs/static/", "/console/static/")


def is_public(path: str) -> bool:
    return path in _PUBLIC or path.startswith(_PUBLIC_FOLDERS)


class App:
    def __init__(self, service: Service, receiver: Receiver) -> None:
        self._service, self._receiver = service, receiver
        self._predict = predict.Predict(service, receiver.room)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, path, sent = time.perf_counter(), scope["path"], 0

        def send_noting_status(message: Message) -> Awaitable[None]:
            nonlocal sent
            sent = message.get("status", sent)
            return send(message)

        try:
            if path == "/predict":
                headers = dict(scope["headers"])
                caller = await self._service.keys.admit(_key(headers))
                if scope["method"] != "POST":
                    raise TriagateError("Use POST.", "method_not_allowed", 405)
                outcome = await self._predict(caller, headers, scope, receive)
                if isinstance(outcome, bytes):
                    sent = 200
                    await answer(send, outcome)
                else:
                    await outcome(scope, receive, send_noting_status)
            else:
                await self._other(path, scope, receive, send_noting_status)
        except asyncio.CancelledError:
            if not sent:  # the time to drain has run out
                stopped = Unavailable("The service is stopping. Try again.", "draining")
                await problem(stopped, path)(scope, receive, send_noting_status)
        except Exception as error:
            if not sent:
                await problem(error, path)(scope, receive, send_noting_status)
        route = path if path == "/predict" else scope.get("route_name", "other")
        self._service.metrics.request(route, sent, time.perf_counter() - began)

    @cached_property
    def routes(self) -> asyncio.Task[ASGIApp]:
        def build() -> ASGIApp:
            from triagate.api.routes import Routes

            return Routes(self._service, self._receiver)

        return asyncio.create_task(asyncio.to_thread(build))

    async def _other(self, path: str, scope: Scope, receive: Receive, send: Send) -> None:
        if path in _PROBES and scope["method"] == "GET":
            scope["route_name"] = path
            state = await self._service.readiness() if path == "/readyz" else {"status": "ok"}
            await reply(state)(scope, receive, send)
            return
        if not is_public(path):
            scope["caller"] = await self._service.keys.admit(_key(dict(scope["headers"])))
        await (await asyncio.shield(self.routes))(scope, receive, send)


def _key(headers: dict[bytes, bytes]) -> bytes:
    scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
    if not key or scheme.lower() != b"bearer":
        raise Unauthenticated("Send the header `Authorization: Bearer KEY`.")
    return key.strip()
