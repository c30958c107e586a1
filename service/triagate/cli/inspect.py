from pathlib import Path
from typing import Annotated

import typer


def inspect(
    file: Annotated[Path, typer.Argument(help="A file, or a folder with one DICOM series.")],
    model: Annotated[
        Path | None, typer.Option(help="A model.toml or a bundle: show what that model sees.")
    ] = None,
    npy: Annotated[
        Path | None, typer.Option(help="Save the values, or with --model the tensor.")
    ] = None,
    png: Annotated[Path | None, typer.Option(help="Save a picture of the same.")] = None,
) -> None:
    """Show what a file decodes to, and what a model sees of it."""
    import io

    import numpy as np

    from triagate import inputs
    from triagate.bundle import open_bundle
    from triagate.datasets.files import files_under
    from triagate.datasets.sample import read_file
    from triagate.errors import SetupError
    from triagate.inputs import inspection
    from triagate.spec import read_spec

    spec = None
    if model:
        spec = (open_bundle(model).manifest.spec if model.is_dir() else read_spec(model)).input
    if file.is_dir():
        parts = ((part.name, read_file(part)) for part in files_under(file))
        decoded = inputs.decode_parts(parts, spec)
    else:
        decoded = inputs.decode(read_file(file), spec)
    seen = inspection.as_the_model_sees(decoded, spec) if spec else inspection.as_decoded(decoded)
    for name, fact in seen.facts.items():
        typer.echo(f"{name:<12}{fact}")

    def save(path: Path, content: bytes | memoryview) -> None:
        try:
            if path.exists() and path.samefile(file):
                raise SetupError(f"{path} is the input. Save under another name.")
            path.write_bytes(content)
        except OSError as error:
            raise SetupError(f"Cannot write {path}: {error.strerror}.") from None

    if npy:
        np.save(array := io.BytesIO(), seen.values, allow_pickle=False)
        save(npy, array.getbuffer())
    if png:
        save(png, inspection.picture(seen.shown))
