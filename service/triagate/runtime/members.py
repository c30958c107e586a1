"""Loading one member on its runtime. Neither runtime is imported before a member needs it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from triagate.errors import SetupError
from triagate.runtime.device import Device
from triagate.runtime.network import Member
from triagate.runtime.plan import MemberPlan


def load_member(
    plan: MemberPlan,
    folder: Path,
    key: str,
    draws: int,
    device: Device,
    threads: int,
    half: bool = False,
) -> Member:
    """`key` seeds its noise, and `draws` is how many it will be asked for.

    With `half` it computes in float16, from the same noise. Its results are still float32.
    """
    if plan.runtime == "torch":
        with torch_extra():
            from triagate.runtime.torch_member import TorchMember

        return TorchMember(plan, folder, key, draws, device, threads, half)
    from triagate.runtime.onnx_member import OnnxMember

    return OnnxMember(plan, folder, key, draws, device, threads, half)


@contextmanager
def torch_extra() -> Iterator[None]:
    """Around the imports that the base install lacks."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise SetupError(
            f'This model needs {error.name}, which `pip install ".[torch]"` brings.'
        ) from None
