"""Collections of cases on disk, with or without labels."""

from pathlib import Path

from triagate.datasets import folder, npz, table
from triagate.datasets.sample import Sample, from_file
from triagate.errors import SetupError
from triagate.spec import Spec

__all__ = ["Sample", "open_samples"]


def open_samples(path: Path, spec: Spec, split: str | None, labelled: bool) -> list[Sample]:
    """List the cases at `path`, without decoding them."""
    if not path.exists():
        raise SetupError(f"{path} does not exist.")
    if path.suffix.lower() == ".npz":
        samples = npz.read(path, spec, split, labelled)
    elif split:
        raise SetupError("--split chooses a part of an .npz file, and this is not one.")
    elif path.is_dir():
        samples = folder.read(path, spec, labelled)
    elif table.is_table(path):
        samples = table.read(path, spec, labelled)
    elif not labelled:
        samples = [from_file(path, spec)]
    else:
        raise SetupError(
            f"{path} is not labelled data. Give an .npz file, a CSV or TSV table, or a folder "
            "with a subfolder per class."
        )
    if not samples:
        raise SetupError(f"{path} holds no cases.")
    return samples
