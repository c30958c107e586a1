"""The commands as Python functions: `from triagate.library import build, predict, serve`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from triagate.build import build
from triagate.bundle import open_bundle
from triagate.errors import BadInput
from triagate.pipeline.offline import decide_files
from triagate.runtime.device import Device
from triagate.serving.settings import Settings

__all__ = ["build", "predict", "serve"]


def predict(
    bundle: str | Path, *inputs: str | Path, split: str | None = None, device: Device = "auto"
) -> Iterator[dict[str, Any]]:
    """A dictionary for each case, in order. An unreadable one has `error` and no decision."""
    opened, paths = open_bundle(Path(bundle)), [Path(path) for path in inputs]
    for source, outcome in decide_files(opened, paths, split, device):
        if isinstance(outcome, BadInput):
            yield {"input": source, "error": {"code": outcome.code, "detail": str(outcome)}}
        else:
            yield {"input": source, **msgspec.to_builtins(outcome.result.answer(""))}


def serve(*bundles: str | Path, state: str | Path = Settings.state, **options: Any) -> None:
    """Serve until SIGINT or SIGTERM. `options` are those of `triagate serve`, and `admin_key`."""
    from triagate.api.server import serve

    serve(Settings([Path(bundle) for bundle in bundles], state=Path(state), **options))
