"""Running the service on a port until it is told to stop."""

import gc
import logging
import resource
import socket
from contextlib import suppress
from typing import TYPE_CHECKING

import uvloop

from triagate.api.tls import Tls
from triagate.errors import SetupError
from triagate.logs import start_service_logging
from triagate.serving.settings import Settings
from triagate.serving.spawning import head_start

if TYPE_CHECKING:
    from triagate.api.listening import Alongside

log = logging.getLogger(__name__)

_OPEN_FILES = 2**16


def serve(settings: Settings, alongside: Alongside | None = None) -> None:
    """Blocks until SIGINT or SIGTERM, then finishes the requests in flight.

    `alongside` is started with the service and its URL, in place of the start-up message.
    """
    secure = settings.tls_cert or settings.tls_key
    tls = Tls(settings.tls_cert, settings.tls_key) if secure else None
    if alongside is None:
        start_service_logging()

    _allow_many_connections()

    async def run(listener: socket.socket) -> None:
        async with head_start(settings.device, settings.workers):
            gc.disable()  # imports make many objects, and little garbage
            try:
                from triagate.api.listening import listen
            finally:
                gc.freeze()
                gc.enable()
            gc.set_threshold(10_000)  # by default it would look through every request in flight
            await listen(settings, listener, tls, alongside)

    with _bind(settings.host, settings.port) as listener:
        uvloop.run(run(listener))
    log.info("Stopped.")


def _allow_many_connections() -> None:
    """At the usual 1,024 open files, waiting callers would leave none for storing a case."""
    now, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if most == resource.RLIM_INFINITY else min(most, _OPEN_FILES)
    if 0 <= now < wanted:
        with suppress(ValueError, OSError):  # macOS has a lower limit than it says
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, most))


def _bind(host: str, port: int) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise SetupError(f"Cannot listen on {host}:{port}: {error.strerror}.") from None
    return listener
