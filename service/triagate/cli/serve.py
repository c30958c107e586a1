from pathlib import Path
from typing import Annotated, Any

import typer

from triagate.cli.options import BlobsOption, DeviceOption, PortOption, RedisOption, StateOption
from triagate.serving.settings import Settings


def _option(name: str, text: str, **limits: Any) -> Any:
    return typer.Option(envvar=f"TRIAGATE_{name}", help=text, **limits)


def serve(
    bundles: Annotated[
        list[Path] | None,
        typer.Argument(
            envvar="TRIAGATE_BUNDLES",
            help="Made by `triagate build`. With none, the store's models are served.",
        ),
    ] = None,
    host: Annotated[str, _option("HOST", "The address to listen on.")] = Settings.host,
    port: PortOption = Settings.port,
    state: StateOption = Settings.state,
    redis_url: RedisOption = None,
    blobs: BlobsOption = None,
    device: DeviceOption = Settings.device,
    workers: Annotated[
        int | None, _option("WORKERS", "Default: one per GPU, or else per core.", min=1)
    ] = None,
    lease_seconds: Annotated[
        float, _option("LEASE_SECONDS", "How long a reader holds a claimed case.", min=0.1)
    ] = Settings.lease_seconds,
    max_upload_mib: Annotated[
        int, _option("MAX_UPLOAD_MIB", "Larger uploads get 413.", min=1)
    ] = Settings.max_upload_mib,
    site: Annotated[
        Path | None, _option("SITE", "A TOML file of webhooks, DICOM callers, routes and the PACS.")
    ] = None,
    second_reads: Annotated[
        bool, _option("SECOND_READS", "Turn off at a site with under three readers.")
    ] = Settings.second_reads,
    false_alarm_cases: Annotated[
        int, _option("FALSE_ALARM_CASES", "Least mean interval of false drift alarms.", min=100)
    ] = Settings.false_alarm_cases,
    drift_audit_rate: Annotated[
        float, _option("DRIFT_AUDIT_RATE", "The audit rate during a drift alarm.", min=0, max=1)
    ] = Settings.drift_audit_rate,
    max_waiting: Annotated[
        int, _option("MAX_WAITING", "Cases that may wait for the model; more get 429.", min=1)
    ] = Settings.max_waiting,
    max_wait_seconds: Annotated[
        float, _option("MAX_WAIT_SECONDS", "A case that would wait longer gets 429.", min=0.01)
    ] = Settings.max_wait_seconds,
    rate_limit: Annotated[
        float | None,
        _option("RATE_LIMIT", "Requests a second, for keys without their own limit.", min=0.001),
    ] = Settings.rate_limit,
    tls_cert: Annotated[Path | None, _option("TLS_CERT", "A PEM certificate chain.")] = None,
    tls_key: Annotated[Path | None, _option("TLS_KEY", "Its private key.")] = None,
    drain_seconds: Annotated[
        float, _option("DRAIN_SECONDS", "How long SIGTERM waits for requests in flight.", min=0)
    ] = Settings.drain_seconds,
    keep_images_days: Annotated[
        float | None,
        _option("KEEP_IMAGES_DAYS", "Then a closed case's images go. Default: never.", min=0),
    ] = None,
    keep_cases_days: Annotated[
        float | None, _option("KEEP_CASES_DAYS", "Then a closed case goes. Default: never.", min=0)
    ] = None,
) -> None:
    """Serve bundles over HTTP. The admin key is TRIAGATE_ADMIN_KEY, or is made on first start."""
    bundles = bundles or []
    settings = Settings(**locals())
    from triagate.api.server import serve

    serve(settings)
