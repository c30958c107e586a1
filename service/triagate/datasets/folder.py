"""A folder with a subfolder per class, or with a label table beside the files."""

import os
from pathlib import Path

from triagate.datasets import table
from triagate.datasets.sample import Sample, from_file
from triagate.errors import SetupError
from triagate.spec import Spec

_CLUTTER = {"thumbs.db", "desktop.ini", "dicomdir", "__macosx"}


def read(path: Path, spec: Spec, labelled: bool) -> list[Sample]:
    files = _files(path)
    tables = [file for file in files if table.is_table(file)]
    if not labelled:
        if spec.input.kind == "table":
            return [sample for file in files for sample in _unlabelled(file, spec)]
        return [from_file(file, spec) for file in files if not table.is_table(file)]
    if len(tables) == 1 and tables[0].parent == path:
        return table.read(tables[0], spec, labelled)
    if loose := [file for file in files if file.parent == path]:
        raise SetupError(
            f"{loose[0]} has no label. Put each file in a subfolder named after its class, or "
            "give the path of a label table."
        )
    return [from_file(file, spec, file.relative_to(path).parts[0]) for file in files]


def _unlabelled(file: Path, spec: Spec) -> list[Sample]:
    return table.read(file, spec, False) if table.is_table(file) else [from_file(file, spec)]


def _files(path: Path) -> list[Path]:
    files = []
    for parent, folders, names in os.walk(path, followlinks=True):
        folders[:] = filter(_is_data, folders)
        files += [Path(parent, name) for name in names if _is_data(name)]
    return sorted(files)


def _is_data(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in _CLUTTER
