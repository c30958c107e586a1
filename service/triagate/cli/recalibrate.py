from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from triagate.cli.options import BlobsOption, DeviceOption, RedisOption, StateOption
from triagate.serving.settings import Settings


def recalibrate(
    bundle: Annotated[Path, typer.Argument(help="The bundle that is being served.")],
    out: Annotated[Path, typer.Option(help="The new bundle folder to write.")],
    since: Annotated[
        datetime | None,
        typer.Option(
            formats=["%Y-%m-%d", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%S%z"],
            help="Use cases from this local time on. Default: from the last alarm, if any.",
        ),
    ] = None,
    state: StateOption = Settings.state,
    redis_url: RedisOption = None,
    blobs: BlobsOption = None,
    device: DeviceOption = "auto",
) -> None:
    """Certify a served model again, on the live cases that drew the audit flag."""
    from triagate.build.recalibration import recalibrate
    from triagate.build.wording import describe_certificate
    from triagate.cli.progress import TerminalProgress

    progress, start = TerminalProgress(quiet_output=False), since.timestamp() if since else None
    new = recalibrate(bundle, out, state, redis_url, start, device, progress, blobs)
    progress.say(
        f"Wrote {out}, version {new.version}. Serve it in place of {bundle} to use it.\n\n"
        f"{describe_certificate(new.manifest)}"
    )
