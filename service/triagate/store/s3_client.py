"""An S3 client that knows only what the AWS_* variables say.

Left to itself the library asks the instance metadata address for credentials, falls back on
Amazon's endpoints, follows proxy variables and runs programs named in ~/.aws. Here it does none.
"""

import os
from typing import Any

from botocore.config import Config
from botocore.credentials import AssumeRoleWithWebIdentityProvider, CredentialResolver, EnvProvider
from botocore.exceptions import BotoCoreError
from botocore.session import Session

from triagate.errors import SetupError
from triagate.store.blobs import THREADS

_NO_FILES = {
    "profile": (None, None, None, None),
    "config_file": (None, None, os.devnull, None),
    "credentials_file": (None, None, os.devnull, None),
}
_CONFIG = Config(
    connect_timeout=3,
    read_timeout=8,
    retries={"mode": "standard", "total_max_attempts": 2},
    max_pool_connections=THREADS,
    proxies={},
    defaults_mode="legacy",  # "auto" asks the metadata address
    # Many servers other than Amazon's refuse the newer checksums. The signature covers the body.
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
    s3={"payload_signing_enabled": True},
)


def connect() -> Any:
    """Opens no connection yet."""
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    if not region and not _endpoint("S3"):
        raise SetupError(
            "Say where the bucket is: set AWS_ENDPOINT_URL to your S3 server or, for Amazon's, "
            "AWS_REGION."
        )
    session = Session(session_vars=_NO_FILES)

    def client(service: str, config: Config | None = None) -> Any:
        return session.create_client(
            service,
            region or "us-east-1",
            endpoint_url=_endpoint(service.upper()),
            config=_CONFIG.merge(config) if config else _CONFIG,
        )

    session.register_component("credential_provider", CredentialResolver([_credentials(client)]))
    try:
        return client("s3")
    except BotoCoreError, ValueError:
        raise SetupError(
            "AWS_ENDPOINT_URL must be an http(s) URL, and AWS_REGION a name."
        ) from None


def _endpoint(service: str) -> str | None:
    return (
        os.environ.get(f"AWS_ENDPOINT_URL_{service}") or os.environ.get("AWS_ENDPOINT_URL") or None
    )


def _credentials(client: Any) -> Any:
    given = os.environ.get
    if given("AWS_ACCESS_KEY_ID") and given("AWS_SECRET_ACCESS_KEY"):
        return EnvProvider()
    if given("AWS_WEB_IDENTITY_TOKEN_FILE") and given("AWS_ROLE_ARN"):
        if _endpoint("S3") and not _endpoint("STS"):
            raise SetupError("Set AWS_ENDPOINT_URL_STS to where the web identity is exchanged.")
        return AssumeRoleWithWebIdentityProvider(dict, client, None)
    raise SetupError(
        "S3 needs credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or "
        "AWS_WEB_IDENTITY_TOKEN_FILE and AWS_ROLE_ARN. No other source is tried."
    )
