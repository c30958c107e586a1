"""The files of a data set, and which of them make one case."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from triagate.inputs.archive import is_data
from triagate.inputs.channels import CHANNEL_FILE
from triagate.inputs.dicom import file as dicom
from triagate.spec import Spec

_TABLES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods")
_FORMATS = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".dcm", ".dicom", ".nii", ".npy", ".zip")
_NOTES = ("readme", "license", "licence", "dataset.json")


def files_under(path: Path) -> list[Path]:
    files, seen = [], set()
    for parent, folders, names in os.walk(path, followlinks=True):
        seen.add(Path(parent).resolve())
        # A link to a folder above would list its files again and again.
        folders[:] = [f for f in folders if is_data(f) and Path(parent, f).resolve() not in seen]
        files += [Path(parent, name) for name in names if is_data(name) and not _is_note(name)]
    return sorted(files)


def is_table(path: Path) -> bool:
    return path.suffix.lower() in _TABLES


def stem(name: str) -> str:
    """Without a format's suffix. Other dots stay, since files are named after UIDs too."""
    name = name[:-3] if name.lower().endswith(".gz") else name
    return name.rpartition(".")[0] if name.lower().endswith(_FORMATS) else name


def by_case(files: Sequence[Path], spec: Spec) -> list[list[Path]]:
    """For a volume, a folder's slices of one series go together, and so do channel files."""
    cases: dict[object, list[Path]] = defaultdict(list)
    for file in files:
        key: object = file
        if spec.input.kind == "volume":
            if series := header(file, ["SeriesInstanceUID"])[0]:
                key = (file.parent, series)
            elif spec.input.channels > 1 and (channel := CHANNEL_FILE.fullmatch(file.name)):
                key = (file.parent, channel[1])
        if not is_table(file):
            cases[key].append(file)
    return list(cases.values())


def header(path: Path, keywords: list[str]) -> list[str]:
    """DICOM tags, which are empty for any other file."""
    try:
        with path.open("rb") as stream:
            if dicom.recognises(start := stream.read(132)):
                tags = dicom.read_header(start + stream.read())
                return [dicom.text(tags, keyword) for keyword in keywords]
    except Exception:  # decoding the file will say what is wrong with it
        pass
    return [""] * len(keywords)


def _is_note(name: str) -> bool:
    return name.lower().removesuffix(".txt").removesuffix(".md") in _NOTES
