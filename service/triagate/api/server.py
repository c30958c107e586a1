"""Running the service on a port until it is told to stop."""

import asyncio
import gc
import signal
import socket
from collections.abc import Awaitable, Callable

import uvicorn
import uvloop

from triagate.api.app import App
from triagate.errors import SetupError
from triagate.hospital.receiver import open_receiver
from triagate.serving.service import Service, open_service
from triagate.serving.settings import Settings

Alongside = Callable[[Service, str], Awaitable[None]]


def serve(settings: Settings, alongside: Alongside | None = None) -> None:
    """Blocks until SIGINT or SIGTERM, then finishes the requests in flight.

    `alongside` is started with the service and its URL, in place of the start-up message.
    """
    uvloop.run(_serve(settings, alongside))


async def _serve(settings: Settings, alongside: Alongside | None) -> None:
    with _bind(settings.host, settings.port) as listener:
        async with open_service(settings) as service, open_receiver(service) as receiver:
            config = uvicorn.Config(
                App(service, receiver),
                interface="asgi3",
                http="httptools",
                ws="none",
                lifespan="off",
                log_config=None,
                log_level="error",
                access_log=False,  # it would print query strings
                proxy_headers=False,
                server_header=False,
                timeout_keep_alive=75,
                timeout_graceful_shutdown=60,
            )
            server = uvicorn.Server(config)
            # uvicorn raises the signal again as it returns, which must not skip our clean-up.
            for stop in (signal.SIGINT, signal.SIGTERM):
                signal.signal(stop, server.handle_exit)
            gc.freeze()
            listener.listen()
            host = f"[{settings.host}]" if ":" in settings.host else settings.host
            url = f"http://{host}:{listener.getsockname()[1]}"
            if alongside is None:
                await _announce(service, url)  # first, so that whoever finds it ready has the key
                await server.serve([listener])
                return
            serving = asyncio.create_task(server.serve([listener]))
            try:
                await alongside(service, url)
            except BaseException:
                server.should_exit = True
                raise
            finally:
                await serving


def _bind(host: str, port: int) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise SetupError(f"Cannot listen on {host}:{port}: {error.strerror}.") from None
    return listener


async def _announce(service: Service, url: str) -> None:
    lines = []
    for name, bundle in service.bundles.items():
        loaded = service.pool.models[name]
        standing = "certified"
        if reason := service.not_certified_because(name):
            effect = "REVIEWS EVERY CASE" if loaded.fault else "NOT CERTIFIED"
            standing = f"{effect}, because {reason}"
        lines.append(f"{name} {bundle.version} on {loaded.device}: {standing}")
    if key := await service.keys.first_admin_key():
        lines.append(f"Admin key, shown only this once: {key}")
    if (dicom := service.site.dicom).port:
        lines.append(f"Taking DICOM as {dicom.ae_title} on {dicom.host}:{dicom.port}")
    store = "Redis" if service.settings.redis_url else "SQLite"
    lines.append(f"Serving on {url} with {service.pool.size} workers and cases in {store}")
    print("\n".join(lines), flush=True)
