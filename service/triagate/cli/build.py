from pathlib import Path
from typing import Annotated

import typer

from triagate.cli.options import DeviceOption, SplitOption
from triagate.runtime.device import Precision


def build(
    model_toml: Annotated[Path, typer.Argument(help="Describes the model and its policy.")],
    data: Annotated[
        Path, typer.Option(help="Labelled cases: an .npz, a CSV, or a subfolder per class.")
    ],
    out: Annotated[Path, typer.Option(help="The bundle folder to write.")],
    split: SplitOption = None,
    exact: Annotated[bool, typer.Option("--exact", help="Run all passes on all cases.")] = False,
    precision: Annotated[
        Precision | None,
        typer.Option(
            help="Of the first stages. Default: int8 on a CPU and float16 on a GPU, if faster."
        ),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace a bundle at --out.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the outcome as JSON.")] = False,
    device: DeviceOption = "auto",
) -> None:
    """Compile, tune and certify a model."""
    import json

    from triagate.build import build
    from triagate.build.wording import describe_certificate
    from triagate.cli.progress import TerminalProgress

    progress = TerminalProgress(quiet_output=as_json)
    bundle = build(
        model_toml,
        data,
        out,
        split=split,
        exact=exact,
        precision=precision,
        force=force,
        device=device,
        progress=progress,
    )
    manifest = bundle.manifest
    progress.say(f"Wrote {out}, version {bundle.version}.\n\n{describe_certificate(manifest)}")
    if as_json:
        outcome = {
            "bundle": str(out),
            "name": bundle.name,
            "version": bundle.version,
            "certified": manifest.certificate.threshold is not None,
            **json.loads(manifest.model_dump_json(include={"ladders", "trial"})),
            "certificate": manifest.certificate.model_dump(),
        }
        print(json.dumps(outcome))
