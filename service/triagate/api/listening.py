"""Answering on a bound socket, from the service's start to the end of its drain."""

import asyncio
import gc
import ipaddress
import logging
import math
import signal
import socket
from collections.abc import Awaitable, Callable

import uvicorn

from triagate.api.app import App
from triagate.api.connections import IDLE_SECONDS, Connection, end_stalled
from triagate.api.tls import Tls
from triagate.hospital.receiver import open_receiver
from triagate.serving.service import Service, open_service
from triagate.serving.settings import Settings
from triagate.store.background import running, surviving

log = logging.getLogger(__name__)

Alongside = Callable[[Service, str], Awaitable[None]]

_WARM_AFTER_SECONDS = 0.5
_SHORT_KEY = 16


async def listen(
    settings: Settings, listener: socket.socket, tls: Tls | None, alongside: Alongside | None
) -> None:
    async with open_service(settings) as service, open_receiver(service) as receiver:
        server = _Server(App(service, receiver), service, tls)
        # uvicorn raises the signal again as it returns, which must not skip our clean-up.
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, server.handle_exit)
        gc.freeze()
        listener.listen()
        address, port, *_ = listener.getsockname()
        if not tls and not ipaddress.ip_address(address).is_loopback:
            log.warning("Keys and cases travel unencrypted. Set --tls-cert, or use a proxy.")
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        url = f"{'https' if tls else 'http'}://{host}:{port}"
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


class _Server(uvicorn.Server):
    def __init__(self, app: App, service: Service, tls: Tls | None) -> None:
        config = uvicorn.Config(
            app,
            interface="asgi3",
            http=Connection,
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="error",
            access_log=False,  # it would print query strings
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=IDLE_SECONDS,
            timeout_graceful_shutdown=math.ceil(service.settings.drain_seconds),
        )
        config.load()
        config.ssl = tls.context if tls else None
        super().__init__(config)
        self._app, self._service, self._tls = app, service, tls

    async def serve(self, sockets: list[socket.socket] | None = None) -> None:
        renewals = [self._tls.follow_renewals()] if self._tls else []
        async with running(end_stalled(self.server_state.connections), self._warm(), *renewals):
            await super().serve(sockets)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        log.info("Draining.", extra={"facts": {"requests": len(self.server_state.tasks)}})
        self._service.drain()
        await super().shutdown(sockets)
        if late := self.server_state.tasks:  # cancelled, and about to answer 503
            log.warning("%d requests outlasted --drain-seconds.", len(late))
            await asyncio.wait(late, timeout=1)

    async def _warm(self) -> None:
        """Build the other routes, once the first cases have had the processor to themselves."""
        await asyncio.sleep(_WARM_AFTER_SECONDS)
        with surviving("routes"):
            await asyncio.shield(self._app.routes)
        gc.freeze()


async def _announce(service: Service, url: str) -> None:
    lines = service.announcement()
    if key := await service.keys.first_admin_key():
        lines.append(f"Admin key, shown only this once: {key}")
    if (dicom := service.site.dicom).port:
        lines.append(f"Taking DICOM as {dicom.ae_title} on {dicom.host}:{dicom.port}")
    store = "Redis" if service.settings.redis_url else "SQLite"
    workers = f"{service.pool.size} worker{'s' * (service.pool.size > 1)}"
    lines.append(f"Serving on {url} with {workers} and cases in {store}. Console: {url}/console")
    if 0 < len(service.settings.admin_key or "") < _SHORT_KEY:
        log.warning("TRIAGATE_ADMIN_KEY is short enough to guess. Use 32 random characters.")
    log.info("Serving.", extra={"facts": {"url": url, "store": store}})
    print("\n".join(lines), flush=True)
