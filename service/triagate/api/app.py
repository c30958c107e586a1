"""The front door: checks the key before any body is read, then routes, and counts."""

import time
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.types import Message, Receive, Scope, Send

from triagate import console
from triagate.api import (
    batch,
    cases,
    dicomweb,
    fhir,
    inference,
    keys,
    models,
    monitoring,
    predict,
    reviews,
    status,
)
from triagate.api.problems import problem
from triagate.api.uploads import Allowance
from triagate.auth import Caller
from triagate.errors import Unauthenticated
from triagate.hospital.receiver import Receiver
from triagate.serving.service import Service

_PUBLIC = {"/healthz", "/readyz", "/docs", "/openapi.json", "/console"}
_STATIC = "/docs/static"
_PUBLIC_FOLDERS = (f"{_STATIC}/", "/console/static/")
_FORM = b"content-type", b"application/x-www-form-urlencoded"
_MAX_JSON_BYTES = 2**16


class App:
    def __init__(self, service: Service, receiver: Receiver) -> None:
        self._service = service
        allowance = Allowance(receiver.room)
        self._predict = predict.Predict(service, allowance)
        self._routes = _routes(service)
        self._routes.state.allowance = allowance
        self._routes.state.receiver = receiver

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, path, sent = time.perf_counter(), scope["path"], 0

        async def send_noting_status(message: Message) -> None:
            nonlocal sent
            sent = message.get("status", sent)
            await send(message)

        try:
            if path == "/predict":
                headers = dict(scope["headers"])
                caller = await self._identify(headers)
                if scope["method"] != "POST":
                    raise HTTPException(405, headers={"Allow": "POST"})
                await self._predict(caller, headers, scope, receive, send_noting_status)
            else:
                if path not in _PUBLIC and not path.startswith(_PUBLIC_FOLDERS):
                    scope["caller"] = await self._identify(dict(scope["headers"]))
                # Bare `curl -d` calls its JSON a form, and no route takes a form.
                scope["headers"] = [field for field in scope["headers"] if field != _FORM]
                await self._routes(scope, receive, send_noting_status)
        except Exception as error:
            if not sent:
                await problem(error, path)(scope, receive, send_noting_status)
        route = path if path == "/predict" else getattr(scope.get("route"), "path", "other")
        self._service.metrics.request(route, sent, time.perf_counter() - began)

    async def _identify(self, headers: dict[bytes, bytes]) -> Caller:
        scheme, _, key = headers.get(b"authorization", b"").decode("latin-1").partition(" ")
        if scheme.lower() != "bearer" or not key:
            raise Unauthenticated("Send the header `Authorization: Bearer KEY`.")
        return await self._service.keys.admit(key.strip().encode("latin-1"))


def _routes(service: Service) -> FastAPI:
    async def handle(request: Request, error: Exception) -> Response:
        return problem(error, request.scope["path"])

    app: FastAPI = FastAPIOffline(
        title="Triagate",
        version=version("triagate"),
        static_url=_STATIC,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        max_body_size=_MAX_JSON_BYTES,
        strict_content_type=False,  # no cookie is trusted, and `curl -d` should work
        exception_handlers=dict.fromkeys(
            [Exception, HTTPException, RequestValidationError], handle
        ),
    )
    app.state.service = service
    for module in (batch, cases, reviews, fhir, inference, dicomweb, keys, monitoring, status):
        app.include_router(module.router)
    app.include_router(models.router)
    app.include_router(console.router)
    describe = app.openapi

    def describe_with_predict() -> dict[str, object]:
        document = describe()
        return document | {"paths": {"/predict": {"post": predict.OPENAPI}, **document["paths"]}}

    app.openapi = describe_with_predict  # type: ignore[method-assign]
    return app
