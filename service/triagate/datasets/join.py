"""Finding the file that a row of a label table names."""

from collections import defaultdict
from functools import cached_property
from pathlib import Path

from triagate.datasets.files import by_case, files_under, header, is_table, stem
from triagate.errors import BadInput
from triagate.inputs.channels import CHANNEL_FILE
from triagate.spec import Spec

_KEYWORDS = {
    "sop_uid": "SOPInstanceUID",
    "series_uid": "SeriesInstanceUID",
    "accession": "AccessionNumber",
}

_Index = dict[str, list[list[Path]]]


class Finder:
    """Looks in the table's folder and below it."""

    def __init__(self, folder: Path, spec: Spec) -> None:
        self._folder, self._spec = folder, spec

    def files(self, cell: str) -> list[Path]:
        """Those of the one case that `cell` names. Raises BadInput if it could mean several."""
        join = self._spec.data.join
        if not cell:
            raise BadInput(f"{self._spec.data.file_column!r} is empty.")
        name = cell.replace("\\", "/")
        path = self._folder / name
        if join == "file" and _is_file(path):
            return [path]
        exact, loose = self._indices
        found = exact.get(_key(name)) or loose.get(_loose(name)) or []
        if len(found) > 1:
            first, second = (case[0].relative_to(self._folder) for case in found[:2])
            raise BadInput(f"{cell!r} could be {first} or {second}.")
        if not found and join != "file":
            raise BadInput(f"No DICOM file in {self._folder} has that {_KEYWORDS[join]}.")
        return found[0] if found else [path]  # reading it will say that it is not there

    @cached_property
    def _indices(self) -> tuple[_Index, _Index]:
        exact: _Index = defaultdict(list)
        loose: _Index = defaultdict(list)
        files = [file for file in files_under(self._folder) if not is_table(file)]
        for case in by_case(files, self._spec):
            names = self._names(case) - {""}
            for index, key in ((exact, _key), (loose, _loose)):
                for name in set(map(key, names)):
                    index[name].append(case)
        return exact, loose

    def _names(self, case: list[Path]) -> set[str]:
        if keyword := _KEYWORDS.get(self._spec.data.join):
            return {header(file, [keyword])[0] for file in case}
        path = case_name(case).relative_to(self._folder)
        endings = ["/".join(path.parts[start:]) for start in range(len(path.parts))]
        whole = {*endings, *map(stem, endings)}
        volumes = self._spec.input.kind == "volume"
        channels = [CHANNEL_FILE.fullmatch(name) for name in endings if volumes]
        return whole | {channel[1] for channel in channels if channel}


def case_name(files: list[Path]) -> Path:
    """A series goes by its folder, and anything else by its first file."""
    series = len(files) > 1 and header(files[0], ["SeriesInstanceUID"])[0]
    return files[0].parent if series else files[0]


def without_leading_zeros(name: str) -> str:
    """Spreadsheets drop them from ids, and pandas adds ".0"."""
    digits = name.removesuffix(".0")
    return (digits.lstrip("0") or "0") if digits.isdecimal() else name


def _key(name: str) -> str:
    return name.removeprefix("./").rstrip("/")


def _loose(name: str) -> str:
    return without_leading_zeros(_key(name).casefold())


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # such as a cell too long for a name
        return False
