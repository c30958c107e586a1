"""What every FastAPI route needs."""

from collections.abc import AsyncIterator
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
    with Upload(request.app.state.receiver.room) as upload:
        yield upload


class Having:
    """The caller, on a route for any of these roles. api/routes.py checks them before the body."""

    def __init__(self, *roles: Role) -> None:
        self.roles = roles

    async def __call__(self, request: Request, _: Annotated[Any, Depends(_bearer)]) -> Caller:
        caller: Caller = request.scope["caller"]
        caller.require(*self.roles)  # again, should the two ever route a path differently
        return caller


Running = Annotated[Service, Depends(_service)]
Uploading = Annotated[Upload, Depends(_upload)]
Anyone = Annotated[Caller, Depends(Having("predict", "review", "monitor"))]
Party = Annotated[Caller, Depends(Having("predict", "review"))]
Predictor = Annotated[Caller, Depends(Having("predict"))]
Reviewer = Annotated[Caller, Depends(Having("review"))]
Monitor = Annotated[Caller, Depends(Having("monitor"))]
Admin = Annotated[Caller, Depends(Having("admin"))]
