"""Managing API keys."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import Field

from triagate.api.common import Admin, Anyone, Running, reply
from triagate.auth import Caller, Role
from triagate.spec import Name, Section

router = APIRouter()

_MAX_GRACE_SECONDS = 30 * 24 * 3600
_TAKEN: dict[int | str, dict[str, Any]] = {409: {"description": "The name is or was in use"}}


class Rights(Section):
    roles: list[Role] = Field(min_length=1)
    rate_limit: float | None = Field(
        default=None, ge=0.001, le=1e9, description="Requests a second, on each replica"
    )


class NewKey(Rights):
    name: Name


@router.get("/me")
async def who_am_i(caller: Anyone) -> Response:
    return reply(caller)


@router.post("/keys", responses=_TAKEN)
async def create_key(body: NewKey, caller: Admin, service: Running) -> Response:
    """The key is shown this once."""
    key = await service.keys.create(Caller(body.name, body.roles, body.rate_limit), caller.name)
    return reply({"key": key, **body.model_dump()})


@router.get("/keys")
async def list_keys(_: Admin, service: Running) -> Response:
    """The stored keys, revoked ones too. TRIAGATE_ADMIN_KEY is not among them."""
    return reply(await service.keys.listing())


@router.put("/keys/{name}", status_code=204)
async def change_key(name: str, body: Rights, caller: Admin, service: Running) -> None:
    """Replace a key's roles and rate limit."""
    await service.keys.change(Caller(name, body.roles, body.rate_limit), caller.name)


@router.post("/keys/{name}/rotate")
async def rotate_key(
    name: str,
    caller: Admin,
    service: Running,
    grace_seconds: Annotated[float, Query(ge=0, le=_MAX_GRACE_SECONDS)] = 0,
) -> Response:
    """A new key for the same holder and cases. The old one works for `grace_seconds` more."""
    key = await service.keys.rotate(name, grace_seconds, caller.name)
    return reply({"key": key, "name": name})


@router.delete("/keys/{name}", status_code=204)
async def revoke_key(name: str, caller: Admin, service: Running) -> None:
    await service.keys.revoke(name, caller.name)
