"""What passes between the service and a worker: MessagePack, each message after its length."""

import struct

from msgspec import Struct, msgpack

from triagate.cases import Result
from triagate.runtime.device import Device

LENGTH = struct.Struct("<Q")


class Start(Struct):
    bundles: dict[str, str]  # path by version
    device: Device
    threads: int
    niceness: int
    lazily: bool = False  # a decoder is checked when it is first needed


class Loaded(Struct):
    device: str
    fault: str | None  # why the model reviews every case
    case_seconds: float  # allowed for a case or a tile
    ladder: str
    passed_over: str | None  # why a faster ladder does not serve here


class Ready(Struct, tag=True):
    models: dict[str, Loaded] = {}
    error: str | None = None


class Job(Struct):
    model: str
    content: bytes | memoryview  # in a worker, it may still be on the tray
    audit: bool


# A batch is a message of these, and then each content as it is, which spares it two copies.
Label = tuple[str, int, bool, bool]  # a job, with its content's length, and if that is on the tray


class Done(Struct, array_like=True, tag=True):
    result: Result
    files: dict[str, bytes]  # the result's masks and maps, and the input if a reader will see it


class Failed(Struct, array_like=True, tag=True):
    status: int
    code: str
    message: str


class Outcomes(Struct, tag=True):
    each: list[Done | Failed]
    # By the worker's clock. The service's lag would shrink batches just when it is busiest.
    seconds: float


class OnTray(Struct, tag=True):
    """In place of outcomes that are there."""

    size: int


class Tiles(Struct, tag=True):
    """Sent ahead of a batch's outcomes, since its bytes do not show how many tiles it has."""

    model: str
    count: int


class Fault(Struct, tag=True):
    """Sent ahead of a batch's outcomes, if a check that was put off has now failed."""

    model: str
    reason: str


def frame(message: object) -> tuple[bytes, bytes]:
    body = msgpack.encode(message)
    return LENGTH.pack(len(body)), body
