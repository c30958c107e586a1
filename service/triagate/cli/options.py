"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from triagate.runtime.device import Device

DeviceOption = Annotated[
    Device, typer.Option(envvar="TRIAGATE_DEVICE", help="auto uses CUDA where it works.")
]
SplitOption = Annotated[
    str | None, typer.Option(help="The part of a MedMNIST-style .npz file, such as val.")
]
StateOption = Annotated[
    Path,
    typer.Option(envvar="TRIAGATE_STATE", help="Holds kept files and, without Redis, the cases."),
]
RedisOption = Annotated[
    str | None, typer.Option(envvar="TRIAGATE_REDIS_URL", help="The Redis that keeps the cases.")
]
BlobsOption = Annotated[
    str | None,
    typer.Option(envvar="TRIAGATE_BLOBS", help="s3://BUCKET/PREFIX. Default: the state folder."),
]
PortOption = Annotated[
    int, typer.Option(envvar="TRIAGATE_PORT", min=0, max=65535, help="0 picks a free port.")
]
