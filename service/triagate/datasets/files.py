"""The files of a data set, without what operating systems leave among them."""

import os
from pathlib import Path

_CLUTTER = {"thumbs.db", "desktop.ini", "dicomdir", "__macosx"}
_TABLES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods")
_FORMATS = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".dcm", ".dicom", ".nii", ".npy", ".zip")


def files_under(path: Path) -> list[Path]:
    files = []
    for parent, folders, names in os.walk(path, followlinks=True):
        folders[:] = filter(is_data, folders)
        files += [Path(parent, name) for name in names if is_data(name)]
    return sorted(files)


def is_data(name: str) -> bool:
    # "~$" marks Excel's lock on an open workbook.
    return not name.startswith((".", "~$")) and name.lower() not in _CLUTTER


def is_table(path: Path) -> bool:
    return path.suffix.lower() in _TABLES


def stem(name: str) -> str:
    """Without a format's suffix. Other dots stay, since files are named after UIDs too."""
    name = name[:-3] if name.lower().endswith(".gz") else name
    return name.rpartition(".")[0] if name.lower().endswith(_FORMATS) else name
