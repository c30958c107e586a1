"""Several cases in one request, each with a result or an error of its own."""

import asyncio
from collections.abc import Sequence
from functools import cache

import msgspec
from fastapi import APIRouter, Request, Response

from triagate.api.common import UNLIMITED, Predictor, Running, Uploading, reply
from triagate.api.predict import idempotency_key
from triagate.api.priority import read_priority
from triagate.api.problems import describe
from triagate.api.uploads import Upload, is_multipart
from triagate.bundle import Bundle
from triagate.cases import Case
from triagate.errors import BadRequest, TooLarge, TriagateError
from triagate.serving.service import Service

router = APIRouter(max_body_size=UNLIMITED)

MAX_ITEMS = 1000
MAX_JSON_VALUES = 2**23
_FILES = {"type": "array", "items": {"type": "string", "format": "binary"}}
_BODY = {
    "multipart/form-data": {"schema": {"type": "object", "properties": {"file": _FILES}}},
    "application/json": {"schema": {"type": "object", "properties": {"inputs": {"type": "array"}}}},
}


class _Items(msgspec.Struct):
    inputs: list[msgspec.Raw]


@router.post("/predict/batch", openapi_extra={"requestBody": {"required": True, "content": _BODY}})
async def predict_batch(
    request: Request,
    caller: Predictor,
    service: Running,
    upload: Uploading,
    model: str | None = None,
) -> Response:
    """Each file, or each item of `inputs`, is a case. `results` has them in the same order."""
    bundle, headers = service.intake.choose(model), dict(request.scope["headers"])
    contents = await read_admitted(service, bundle, upload, request)
    if not is_multipart(headers):
        check_values(contents[0])
        try:
            items = msgspec.json.decode(contents[0].removeprefix(b"\xef\xbb\xbf"), type=_Items)
        except msgspec.DecodeError, RecursionError:
            raise BadRequest('A batch is multipart files, or JSON as {"inputs": [...]}.') from None
        check_count(len(items.inputs))
        contents = [bytes(item) for item in items.inputs]
    outcomes = await submit_all(service, caller.name, bundle, contents, request)
    results = [
        outcome.answer() if isinstance(outcome, Case) else {"error": describe(outcome)}
        for outcome in outcomes
    ]
    return reply({"results": results})


async def read_admitted(
    service: Service, bundle: Bundle, upload: Upload, request: Request
) -> list[bytes]:
    priority = read_priority(request.query_params)
    await service.intake.admit(bundle, priority)
    headers = dict(request.scope["headers"])
    return await upload.read(request.receive, headers, priority.urgency != "routine")


def check_count(cases: int) -> None:
    if cases > MAX_ITEMS:
        raise TooLarge(f"A request may hold {MAX_ITEMS:,} cases at most.")


def check_values(body: bytes) -> None:
    """Before decoding, since a value takes up to fifty times its text in memory."""
    if sum(map(body.count, b",[{")) > MAX_JSON_VALUES:
        raise TooLarge(
            f"A JSON body may hold {MAX_JSON_VALUES:,} values at most. Send files or binary data."
        )


async def submit_all(
    service: Service, caller: str, bundle: Bundle, contents: Sequence[bytes], request: Request
) -> list[Case | TriagateError]:
    check_count(len(contents))
    key = idempotency_key(dict(request.scope["headers"]))
    priority = read_priority(request.query_params)
    await service.intake.admit(bundle, priority)
    leaving = cache(lambda: asyncio.ensure_future(request.receive()))  # one listener for them all

    async def submit(place: int, content: bytes) -> Case | TriagateError:
        try:
            # No header holds a line break, so this is nobody's own key.
            own = key and f"{key}\n{place}"
            # A request is let in whole, so its own cases do not count against one another.
            return await service.intake.submit(
                caller, bundle, content, own, priority, leaving, spare=len(contents) - 1
            )
        except TriagateError as error:
            return error

    return await asyncio.gather(*(submit(*item) for item in enumerate(contents)))
