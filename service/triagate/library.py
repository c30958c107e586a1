"""The commands as Python functions: `from triagate.library import build, evaluate, ...`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from triagate.build import build
from triagate.bundle import open_bundle
from triagate.errors import BadInput, SetupError
from triagate.evaluate import evaluate
from triagate.pipeline.offline import decide_files
from triagate.runtime.device import Device
from triagate.serving.settings import Settings

__all__ = ["build", "evaluate", "predict", "serve"]


def predict(
    bundle: str | Path,
    *inputs: str | Path,
    split: str | None = None,
    out: str | Path | None = None,
    device: Device = "auto",
) -> Iterator[dict[str, Any]]:
    """A dictionary for each case, in order. An unreadable one has `error` and no decision.

    Masks and maps are written under `out`, in a folder for each case that has its number.
    """
    opened, paths = open_bundle(Path(bundle)), [Path(path) for path in inputs]
    for number, (source, outcome) in enumerate(decide_files(opened, paths, split, device)):
        if isinstance(outcome, BadInput):
            yield {"input": source, "error": {"code": outcome.code, "detail": str(outcome)}}
            continue
        result, folder = outcome.result, Path(out or "", str(number))
        if out is None:
            result = msgspec.structs.replace(result, files={})
        elif outcome.files:
            try:
                folder.mkdir(parents=True)
                for name, content in outcome.files.items():
                    (folder / name).write_bytes(content)
            except OSError as error:
                raise SetupError(f"Cannot write to {folder}: {error.strerror}.") from None
        yield {"input": source, **msgspec.to_builtins(result.answer(f"{folder}/"))}


def serve(*bundles: str | Path, state: str | Path = Settings.state, **options: Any) -> None:
    """Serve until SIGINT or SIGTERM. `options` are those of `triagate serve`, and `admin_key`."""
    from triagate.api.server import serve

    serve(Settings([Path(bundle) for bundle in bundles], state=Path(state), **options))
