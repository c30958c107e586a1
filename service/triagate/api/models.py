"""Loading, shadowing, promoting, rolling back and retiring models."""

from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import Field

from triagate.api.common import UNLIMITED, Admin, Monitor, Running, Uploading, reply
from triagate.cases import ModelId, moment
from triagate.errors import BadRequest, NotFound
from triagate.serving import catalogue, disagreement
from triagate.serving.service import Service
from triagate.spec import Section

router = APIRouter()
_uploads = APIRouter(max_body_size=UNLIMITED)

_ZIP = {"application/zip": {"schema": {"type": "string", "format": "binary"}}}
_CHANGED: dict[int | str, dict[str, Any]] = {
    200: {"description": "Every replica has followed"},
    202: {"description": "The change is made, and some replica has yet to follow"},
    409: {"description": "Another change is under way, or this one does not apply"},
}


class Choice(Section):
    version: str = Field(max_length=64)


@_uploads.post("/models", openapi_extra={"requestBody": {"required": True, "content": _ZIP}})
async def load(request: Request, caller: Admin, service: Running, upload: Uploading) -> Response:
    """Check and keep a zipped bundle. It serves nothing until it is shadowed or promoted."""
    service.backlog.admit()
    content, *more = await upload.read(request.receive, dict(request.scope["headers"]))
    if more:
        raise BadRequest("Send one zipped bundle.", "bad_bundle")
    bundle = await service.lifecycle.load(content, caller.name)
    return reply(ModelId(bundle.name, bundle.version))


router.include_router(_uploads)


@router.get("/models/{name}/versions")
async def versions(name: str, _: Monitor, service: Running) -> Response:
    """Every loaded version of a model, which is to serve, and what each replica does serve."""
    return reply(await _standing(service, name))


@router.post("/models/{name}/promote", responses=_CHANGED)
async def promote(name: str, body: Choice, caller: Admin, service: Running) -> Response:
    """Serve a loaded version. If any replica cannot, nothing changes."""
    followed = await service.lifecycle.promote(ModelId(name, body.version), caller.name)
    return reply(await _standing(service, name), 200 if followed else 202)


@router.post("/models/{name}/rollback", responses=_CHANGED)
async def roll_back(name: str, caller: Admin, service: Running) -> Response:
    """Serve the version before this one. Each call goes one further back."""
    followed = await service.lifecycle.roll_back(name, caller.name)
    return reply(await _standing(service, name), 200 if followed else 202)


@router.delete("/models/{name}", responses=_CHANGED)
async def retire(name: str, caller: Admin, service: Running) -> Response:
    """Stop serving a model. Its versions and cases are kept."""
    followed = await service.lifecycle.retire(name, caller.name)
    return reply(await _standing(service, name), 200 if followed else 202)


@router.post("/models/{name}/shadow")
async def start_shadow(name: str, body: Choice, caller: Admin, service: Running) -> Response:
    """Show live cases to a loaded version, whose results go to no caller."""
    await service.lifecycle.shadow(name, body.version, caller.name)
    return reply(await _standing(service, name))


@router.delete("/models/{name}/shadow", status_code=204)
async def stop_shadow(name: str, caller: Admin, service: Running) -> None:
    await service.lifecycle.shadow(name, None, caller.name)


@router.get("/models/{name}/shadow")
async def shadow_report(name: str, _: Monitor, service: Running) -> Response:
    """Where the shadow disagrees with the served version, over all replicas."""
    store = service.ledger.store
    model = (await catalogue.read(store)).model(name)
    if not (model.serving and model.shadow):
        raise NotFound("This model has no shadow.", "no_shadow")
    found = (await disagreement.load(store, model.serving, model.shadow))[1]
    replicas = await service.lineup.replicas.present()
    faults = {replica.id: replica.shadow_fault for replica in replicas if replica.shadow_fault}
    about = {"name": name, "served": model.serving, "candidate": model.shadow}
    return reply(about | found.view() | {"faults": faults})


async def _standing(service: Service, name: str) -> dict[str, object]:
    model = (await catalogue.read(service.ledger.store)).model(name)
    return {
        "name": name,
        "serving": model.serving,
        "shadow": model.shadow,
        "rolls_back_to": model.earlier[-1] if model.earlier else None,
        "versions": [
            {"version": version, "loaded_at": moment(each.loaded_at), "loaded_by": each.loaded_by}
            for version, each in model.versions.items()
        ],
        "replicas": [
            {"id": replica.id, "serving": replica.serving.get(name), "fault": replica.fault}
            for replica in await service.lineup.replicas.present()
        ],
    }
