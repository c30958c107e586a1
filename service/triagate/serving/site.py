"""The site file: whom this service hears from, and whom it tells."""

import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Self

from pydantic import (
    BeforeValidator,
    Field,
    IPvAnyNetwork,
    StringConstraints,
    field_validator,
    model_validator,
)

from triagate.bundle import Bundle
from triagate.delivery.targets import WebhookTarget
from triagate.errors import SetupError
from triagate.spec import Name, Section
from triagate.spec.base import require
from triagate.spec.toml import read_toml

Port = Annotated[int, Field(ge=1, le=65535)]
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Title = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=16, pattern=r"^[ -\[\]-~]+$")
]
Patterns = Annotated[
    list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]


class DicomCaller(Section):
    ae_title: Title
    address: IPvAnyNetwork  # anyone can claim a title
    owner: Name | None = None  # the API key that may read its cases, besides admins

    @property
    def name(self) -> str:
        """Without an owner, one that no key can have."""
        return self.owner or f"dicom:{self.ae_title}"


class Route(Section):
    model: Name
    match: dict[str, Patterns] = {}  # by DICOM keyword
    callers: list[str] = []

    @field_validator("match")
    @classmethod
    def _keywords(cls, match: dict[str, list[str]]) -> dict[str, list[str]]:
        from pydicom.datadict import tag_for_keyword

        for keyword in match:
            require(
                tag_for_keyword(keyword), f"{keyword!r} is not a DICOM keyword, such as Modality"
            )
        return match


class Tls(Section):
    """PEM files. A listener with a `ca` takes only callers whose certificate it signed."""

    cert: Path | None = None
    key: Path | None = None
    ca: Path | None = None

    def context(self, server: bool) -> ssl.SSLContext:
        purpose = ssl.Purpose.CLIENT_AUTH if server else ssl.Purpose.SERVER_AUTH
        try:
            context = ssl.create_default_context(purpose, cafile=self.ca)
            if self.cert:
                context.load_cert_chain(self.cert, self.key, password="")
        except OSError as error:
            files = ", ".join(str(file) for file in (self.cert, self.key, self.ca) if file)
            raise SetupError(f"Cannot use {files} for DICOM over TLS: {error.strerror}.") from None
        if self.ca:
            context.verify_mode = ssl.CERT_REQUIRED
        return context


class Pacs(Section):
    ae_title: Title
    host: str
    port: Port
    tls: Tls | None = None


class Dicom(Section):
    ae_title: Title = "TRIAGATE"
    host: str = "127.0.0.1"
    port: Port | None = None  # none: nothing listens
    tls: Tls | None = None
    callers: list[DicomCaller] = []
    routes: list[Route] = []
    pacs: Pacs | None = None
    quiet_seconds: Seconds = 30
    late_seconds: Seconds = 3600

    @model_validator(mode="after")
    def _listener(self) -> Self:
        require(self.callers or not self.port, "list who may call, under [[dicom.callers]]")
        require(self.port or not self.callers, "callers need a port to call")
        require(self.pacs or not self.port, "say where the results go, under [dicom.pacs]")
        require(not self.tls or self.tls.cert, "[dicom.tls] needs a cert")
        return self


class Site(Section):
    webhooks: list[WebhookTarget] = []
    dicom: Dicom = Dicom()
    sites: dict[Name, Patterns] = {}  # the callers at each place that is monitored by itself

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        names = {target.name for target in self.webhooks}
        require(len(names) == len(self.webhooks), "each webhook needs a name of its own")
        listed = sum(len(set(callers)) for callers in self.sites.values())
        require(listed == len(self.of_callers()), "a caller can be under one of [sites] only")
        return self

    def of_callers(self) -> dict[str, str]:
        return {caller: site for site, callers in self.sites.items() for caller in callers}


def read_site(path: Path | None) -> Site:
    return Site() if path is None else read_toml(Path(path), Site)


def check_routes(site: Site, bundles: Mapping[str, Bundle]) -> None:
    takers = [name for name, each in bundles.items() if each.manifest.spec.input.kind != "table"]
    for route in site.dicom.routes:
        if route.model not in takers:
            raise SetupError(
                f"The site file's dicom.routes names {route.model!r}. The served models that take "
                f"images are: {', '.join(takers) or 'none'}."
            )
    if site.dicom.port and not site.dicom.routes and (len(bundles) > 1 or not takers):
        raise SetupError("In the site file, say which model gets which images: [[dicom.routes]].")
