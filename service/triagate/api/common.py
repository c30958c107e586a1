"""What every FastAPI route needs."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from fastapi import Depends, Request, Response
from fastapi.security import HTTPBearer
from msgspec import json

from triagate.auth import Caller, Role
from triagate.serving.service import Service

_bearer = HTTPBearer(auto_error=False)  # for the API docs; the front door has checked the key


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def _having(*roles: Role) -> Callable[..., Awaitable[Caller]]:
    async def check(request: Request, _: Annotated[Any, Depends(_bearer)]) -> Caller:
        caller: Caller = request.scope["caller"]
        caller.require(*roles)
        return caller

    return check


Running = Annotated[Service, Depends(_service)]
Anyone = Annotated[Caller, Depends(_having("predict", "review", "monitor"))]
Party = Annotated[Caller, Depends(_having("predict", "review"))]
Reviewer = Annotated[Caller, Depends(_having("review"))]
Monitor = Annotated[Caller, Depends(_having("monitor"))]
Admin = Annotated[Caller, Depends(_having("admin"))]


def reply(content: object) -> Response:
    return Response(json.encode(content), media_type="application/json")
