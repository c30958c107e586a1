"""Managing API keys."""

from fastapi import APIRouter, Response
from pydantic import Field

from triagate.api.common import Admin, Anyone, Running, reply
from triagate.auth import Caller, Role
from triagate.spec import Name, Section

router = APIRouter()


class NewKey(Section):
    name: Name
    roles: list[Role] = Field(min_length=1)


@router.get("/me")
async def who_am_i(caller: Anyone) -> Response:
    return reply(caller)


@router.post("/keys")
async def create_key(body: NewKey, caller: Admin, service: Running) -> Response:
    """The key is shown this once."""
    key = await service.keys.create(Caller(body.name, body.roles), caller.name)
    return reply({"key": key, "name": body.name, "roles": body.roles})


@router.get("/keys")
async def list_keys(_: Admin, service: Running) -> Response:
    return reply(await service.keys.callers())


@router.delete("/keys/{name}", status_code=204)
async def revoke_key(name: str, caller: Admin, service: Running) -> None:
    await service.keys.revoke(name, caller.name)
