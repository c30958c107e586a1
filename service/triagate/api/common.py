"""What every FastAPI route needs."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.security import HTTPBearer

from triagate.api.replies import reply as reply
from triagate.api.uploads import Upload
from triagate.auth import Caller, Role
from triagate.serving.service import Service

UNLIMITED = 2**62  # as FastAPI's limit on a route whose Upload has its own

_bearer = HTTPBearer(auto_error=False)  # for the API docs; the front door has checked the key


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _upload(request: Request) -> AsyncIterator[Upload]:
    with request.app.state.allowance.upload() as upload:
        yield upload


def _having(*roles: Role) -> Callable[..., Awaitable[Caller]]:
    async def check(request: Request, _: Annotated[Any, Depends(_bearer)]) -> Caller:
        caller: Caller = request.scope["caller"]
        caller.require(*roles)
        return caller

    return check


Running = Annotated[Service, Depends(_service)]
Uploading = Annotated[Upload, Depends(_upload)]
Anyone = Annotated[Caller, Depends(_having("predict", "review", "monitor"))]
Party = Annotated[Caller, Depends(_having("predict", "review"))]
Predictor = Annotated[Caller, Depends(_having("predict"))]
Reviewer = Annotated[Caller, Depends(_having("review"))]
Monitor = Annotated[Caller, Depends(_having("monitor"))]
Admin = Annotated[Caller, Depends(_having("admin"))]
