"""The Open Inference Protocol v2, which Triton and KServe clients speak."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Request, Response
from msgspec import json

from triagate.api import tensors
from triagate.api.batch import read_admitted, submit_all
from triagate.api.common import UNLIMITED, Anyone, Predictor, Running, Uploading, reply
from triagate.bundle import Bundle
from triagate.errors import NotFound, TriagateError

router = APIRouter(prefix="/v2", max_body_size=UNLIMITED)

_OUTPUTS = ["decision", "case_id", "reasons", "prediction", "uncertainty"]


async def _model(request: Request, service: Running, name: str) -> Bundle:
    bundle = service.intake.choose(name)
    if request.path_params.get("version", bundle.version) != bundle.version:
        raise NotFound(f"The served version of this model is {bundle.version}.", "unknown_model")
    return bundle


Model = Annotated[Bundle, Depends(_model)]


@router.get("")
async def server_metadata(request: Request, _: Anyone) -> Response:
    about = {"name": "triagate", "version": request.app.version}
    return reply(about | {"extensions": ["binary_tensor_data"]})


@router.get("/health/live")
async def server_live(_: Anyone) -> Response:
    return reply({"live": True})


@router.get("/health/ready")
async def server_ready(_: Anyone, service: Running) -> Response:
    await service.readiness()
    return reply({"ready": True})


@router.get("/models/{name}/ready")
@router.get("/models/{name}/versions/{version}/ready")
async def model_ready(_: Anyone, bundle: Model, service: Running) -> Response:
    await service.readiness()
    return reply({"name": bundle.name, "ready": True})


@router.get("/models/{name}")
@router.get("/models/{name}/versions/{version}")
async def model_metadata(_: Anyone, bundle: Model) -> Response:
    each_case = {"datatype": "BYTES", "shape": [-1]}
    return reply(
        {
            "name": bundle.name,
            "versions": [bundle.version],
            "platform": "triagate",
            "inputs": [{"name": "input", **each_case}],
            "outputs": [{"name": name, **each_case} for name in _OUTPUTS],
        }
    )


@router.post("/models/{name}/infer")
@router.post("/models/{name}/versions/{version}/infer")
async def infer(
    request: Request,
    caller: Predictor,
    bundle: Model,
    service: Running,
    upload: Uploading,
    header_length: Annotated[int | None, Header(alias=tensors.HEADER_LENGTH, ge=0)] = None,
) -> Response:
    """One input tensor, whose first axis runs over cases: files as BYTES, or raw values."""
    headers = dict(request.scope["headers"])
    body = b"".join(await read_admitted(service, bundle, upload, request))
    if encoding := headers.get(b"content-encoding"):
        body = await asyncio.to_thread(upload.inflate, body, encoding)
    spec = bundle.manifest.spec.input
    inference, contents = await asyncio.to_thread(tensors.read, body, header_length, spec)
    wanted = inference.wanted(_OUTPUTS)

    outputs: dict[str, list[str]] = {name: [] for name in _OUTPUTS}
    versions = set()
    outcomes = await submit_all(service, caller.name, bundle, contents, request)
    for place, outcome in enumerate(outcomes):
        # The protocol has no error for one element, and a third kind of decision could be misread.
        if isinstance(outcome, TriagateError):
            raise TriagateError(f"Element {place}: {outcome}", outcome.code, outcome.status)
        answer = outcome.answer()
        versions.add(outcome.result.model.version)
        for name, column in outputs.items():
            value = answer[name]
            column.append(value if isinstance(value, str) else json.encode(value).decode())
    # A retry, or a request that spans a promotion, may not have the version that it began with.
    version = ",".join(sorted(versions)) or bundle.version
    about = {"model_name": bundle.name, "model_version": version, "id": inference.id or ""}
    content, fields = tensors.write(about, outputs, wanted)
    return Response(content, headers=fields)
