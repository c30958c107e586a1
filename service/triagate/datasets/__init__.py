"""Collections of cases on disk, with or without labels."""

from pathlib import Path

from triagate.datasets import folder, npz, table
from triagate.datasets.files import is_table
from triagate.datasets.sample import Sample, from_files
from triagate.errors import SetupError
from triagate.spec import Spec

__all__ = ["Sample", "open_samples"]


def open_samples(path: Path, spec: Spec, split: str | None, labelled: bool) -> list[Sample]:
    """List the cases at `path`, without decoding them."""
    if not path.exists():
        raise SetupError(f"{path} does not exist.")
    by_row = spec.data.join == "row"
    if path.suffix.lower() == ".npz":
        path = _table_beside(path) if by_row and labelled else path
    elif split and not (by_row and is_table(path)):
        raise SetupError("--split chooses a part of an .npz file, and this is not one.")
    if path.suffix.lower() == ".npz":
        samples = npz.read(path, spec, split, labelled)
    elif path.is_dir():
        samples = folder.read(path, spec, labelled)
    elif is_table(path):
        samples = table.read(path, spec, labelled, split)
    elif not labelled:
        samples = [from_files([path], spec)]
    else:
        raise SetupError(
            f"{path} is not labelled data. Give an .npz file, a CSV, TSV or Excel table, or a "
            "folder with a subfolder per class or with images and masks."
        )
    if not samples:
        raise SetupError(f"{path} holds no cases.")
    return samples


def _table_beside(arrays: Path) -> Path:
    """The table of the same name, or else the file itself, which then has its own labels."""
    namesakes = (file for file in sorted(arrays.parent.iterdir()) if file.stem == arrays.stem)
    return next(filter(is_table, namesakes), arrays)
