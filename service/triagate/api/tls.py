"""The service's certificate, read again when it is renewed."""

import asyncio
import logging
import ssl
from pathlib import Path
from typing import NoReturn

from triagate.errors import SetupError

log = logging.getLogger(__name__)

_CHECK_SECONDS = 5


class Tls:
    def __init__(self, certificate: Path | None, key: Path | None) -> None:
        if certificate is None or key is None:
            raise SetupError("Give both --tls-cert and --tls-key, or neither.")
        self._certificate, self._key = certificate, key
        self._loaded = self._read()
        self.context = self._load(_new_context())

    async def follow_renewals(self) -> None:
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            try:
                if (found := self._read()) != self._loaded:
                    self._loaded = found
                    self._load(_new_context())  # a pair that fails would spoil the one in use
                    self._load(self.context)
                    log.info("The TLS certificate was renewed.")
            except SetupError as error:
                log.warning("The old TLS certificate stays in use. %s", error)

    def _read(self) -> list[bytes]:
        try:
            return [self._certificate.read_bytes(), self._key.read_bytes()]
        except OSError as error:
            raise SetupError(f"Cannot read {error.filename} for TLS: {error.strerror}.") from None

    def _load(self, context: ssl.SSLContext) -> ssl.SSLContext:
        def refuse_password() -> NoReturn:
            raise SetupError(f"{self._key} is encrypted. Give a key that needs no password.")

        try:
            context.load_cert_chain(self._certificate, self._key, refuse_password)
        except OSError as error:
            fault = "are not a PEM certificate chain and its private key"
            if getattr(error, "reason", None) == "KEY_VALUES_MISMATCH":
                fault = "do not belong together"
            raise SetupError(f"{self._certificate} and {self._key} {fault}.") from None
        return context


def _new_context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    return context
