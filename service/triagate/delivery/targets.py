"""[[webhooks]] in the site file."""

import base64
import ssl
from contextlib import suppress
from pathlib import Path
from typing import Literal, get_args

from pydantic import HttpUrl, SecretStr, field_validator

from triagate.errors import SetupError
from triagate.spec import Name, Section

News = Literal["case.decided", "case.failed", "case.disputed", "case.reviewed", "case.corrected"]

_FEWEST_SECRET_BYTES = 24


class WebhookTarget(Section):
    name: Name  # what it is owed is kept under this name, so its URL and secret may change
    url: HttpUrl
    secret: SecretStr
    events: list[News] = list(get_args(News))
    callers: list[str] = []  # only their cases; by default everyone's
    ca_file: Path | None = None

    @field_validator("secret")
    @classmethod
    def _strong(cls, secret: SecretStr) -> SecretStr:
        with suppress(ValueError):
            text = secret.get_secret_value().removeprefix("whsec_")
            if len(base64.b64decode(text, validate=True)) >= _FEWEST_SECRET_BYTES:
                return secret
        raise ValueError(
            f"a secret is {_FEWEST_SECRET_BYTES} or more random bytes in base64. "
            "Make one with: echo whsec_$(openssl rand -base64 32)"
        )

    def tls(self) -> ssl.SSLContext:
        """Trusts `ca_file`, or else the system's authorities."""
        try:
            return ssl.create_default_context(cafile=self.ca_file)
        except OSError:
            raise SetupError(f"{self.ca_file} is not a readable PEM certificate file.") from None
