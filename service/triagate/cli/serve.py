from pathlib import Path
from typing import Annotated, Any

import typer

from triagate.cli.options import DeviceOption, PortOption, RedisOption, StateOption
from triagate.serving.settings import Settings


def _option(name: str, text: str, **limits: Any) -> Any:
    return typer.Option(envvar=f"TRIAGATE_{name}", help=text, **limits)


def serve(
    bundles: Annotated[
        list[Path], typer.Argument(envvar="TRIAGATE_BUNDLES", help="Made by `triagate build`.")
    ],
    host: Annotated[str, _option("HOST", "The address to listen on.")] = Settings.host,
    port: PortOption = Settings.port,
    state: StateOption = Settings.state,
    redis_url: RedisOption = None,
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
) -> None:
    """Serve bundles over HTTP. The admin key is TRIAGATE_ADMIN_KEY, or is made on first start."""
    from triagate.api.server import serve

    serve(
        Settings(
            bundles,
            host,
            port,
            state,
            redis_url,
            device,
            workers,
            lease_seconds,
            max_upload_mib,
            site,
            second_reads,
            false_alarm_cases,
            drift_audit_rate,
        )
    )
