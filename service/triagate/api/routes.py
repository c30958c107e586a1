"""Every route but `POST /predict`, behind a check of the caller's role."""

from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.dependencies.models import Dependant
from fastapi.exceptions import RequestValidationError
from fastapi.routing import iter_route_contexts
from fastapi_offline import FastAPIOffline
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import Message, Receive, Scope, Send

from triagate import console
from triagate.api import (
    audit,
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
from triagate.api.common import Having
from triagate.api.problems import invalid_request, problem
from triagate.auth import Role
from triagate.hospital.receiver import Receiver
from triagate.serving.service import Service

_FORM = b"content-type", b"application/x-www-form-urlencoded"
_MAX_JSON_BYTES = 2**16


class Routes:
    def __init__(self, service: Service, receiver: Receiver) -> None:
        self._app = app = fastapi_app()
        app.state.service, app.state.receiver = service, receiver
        # FastAPI reads a body before it runs a route's dependencies, so their roles are read off
        # here. A route that names none is for admins.
        self._guards = [
            (
                route.methods,
                route.path_regex,
                route.path,
                [*_roles(route.dependant)] or [("admin",)],
            )
            for route in iter_route_contexts(app.routes)
            if route.methods and hasattr(route, "dependant")
        ]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        method = "GET" if scope["method"] == "HEAD" else scope["method"]
        for methods, pattern, name, demands in self._guards:
            if method in methods and pattern.match(scope["path"]):
                scope["route_name"] = name
                for roles in demands if "caller" in scope else ():
                    scope["caller"].require(*roles)
                break
        # Bare `curl -d` calls its JSON a form, and no route takes a form.
        scope["headers"] = [field for field in scope["headers"] if field != _FORM]

        async def send_privately(message: Message) -> None:
            if "status" in message and "caller" in scope:
                headers = MutableHeaders(scope=message)
                headers["Cache-Control"], headers["X-Content-Type-Options"] = "no-store", "nosniff"
            await send(message)

        await self._app(scope, receive, send_privately)


def fastapi_app() -> FastAPI:
    app: FastAPI = FastAPIOffline(
        title="Triagate",
        version=version("triagate"),
        static_url="/docs/static",
        redoc_url=None,
        redirect_slashes=False,  # a redirect would echo the query
        swagger_ui_parameters={"validatorUrl": None},
        max_body_size=_MAX_JSON_BYTES,
        strict_content_type=False,  # no cookie is trusted, and `curl -d` should work
        exception_handlers=dict.fromkeys(
            [Exception, HTTPException, RequestValidationError], _handle
        ),
    )
    protocols = fhir, inference, dicomweb
    for module in (batch, cases, reviews, *protocols, keys, audit, monitoring, status, models):
        app.include_router(module.router)
    app.include_router(console.router)
    describe = app.openapi

    def describe_with_predict() -> dict[str, Any]:
        document = describe()
        return document | {"paths": {"/predict": {"post": predict.OPENAPI}, **document["paths"]}}

    app.openapi = describe_with_predict  # type: ignore[method-assign]
    return app


async def _handle(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        error = invalid_request(error.errors())
    return problem(error, request.scope["path"])


def _roles(dependant: Dependant) -> Iterator[tuple[Role, ...]]:
    if isinstance(dependant.call, Having):
        yield dependant.call.roles
    for inner in dependant.dependencies:
        yield from _roles(inner)
