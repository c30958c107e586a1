"""Whether each model's promise still holds, and pausing it."""

from fastapi import APIRouter, Response

from triagate.api.common import Admin, Monitor, Running, reply

router = APIRouter()


@router.get("/monitoring")
async def monitoring(_: Monitor, service: Running) -> Response:
    """Live coverage, error, drift and queue of each served model. What is unknown is null."""
    return reply({"lag_seconds": service.watch.lag, "models": await service.reports()})


@router.post("/models/{name}/pause", status_code=204)
async def pause(name: str, caller: Admin, service: Running) -> None:
    """Send every case of this bundle to review."""
    await service.lifecycle.set_paused(name, True, caller.name)


@router.post("/models/{name}/resume", status_code=204)
async def resume(name: str, caller: Admin, service: Running) -> None:
    """Accept cases again, under the same certificate. Evidence that paused it starts anew."""
    await service.lifecycle.set_paused(name, False, caller.name)
