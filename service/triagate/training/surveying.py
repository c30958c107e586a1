"""Working out from labelled data what its model.toml should say.

Data is read through a spec, so each function takes a provisional one and returns better settings.
"""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from triagate.datasets import Sample, npz, pairs
from triagate.datasets.files import files_under, is_table
from triagate.datasets.sample import read_file
from triagate.datasets.table import patient_column
from triagate.errors import BadInput, SetupError
from triagate.inputs.grid import plan
from triagate.inputs.sheet import number, read_sheet
from triagate.spec import Spec, plain
from triagate.training.recipe import Settings

_LOOKED_AT = 64
_LONGEST_SIDE = {"image": 128, "volume": 64}
_MOST_NUMBERED_CLASSES = 20


def layout(data: Path, split: str | None, spec: Spec) -> Settings:
    """What shows before any case is read: masks, a table's columns, the names of classes."""
    if data.is_dir():
        if pairs.find(data):
            return {"task": "segmentation"}
        tables = [file for file in files_under(data) if is_table(file) and file.parent == data]
        return _table(tables[0], spec) if len(tables) == 1 else {}
    if data.suffix.lower() == ".npz":
        return _arrays(data, f"{split}_" if split else "")
    return _table(data, spec) if is_table(data) else {}


def _arrays(path: Path, prefix: str) -> Settings:
    wanted = [prefix + "features", prefix + "images", "feature_names", "class_names"]
    arrays, names = npz.load(path, wanted)
    found: Settings = {"task": "segmentation"} if prefix + "masks" in names else {}
    if "class_names" in arrays:
        found["classes"] = arrays["class_names"].astype(str).tolist()
    if (images := arrays.get(prefix + "images")) is not None:
        flat = images.ndim < 4 or (images.ndim == 4 and min(images.shape[1::2]) <= 4)
        found["input"] = {"kind": "image" if flat else "volume"}
    elif (rows := arrays.get(prefix + "features")) is not None:
        numbered = np.array([f"feature {n + 1}" for n in range(rows[:1].size)])
        columns = arrays.get("feature_names", numbered).astype(str).tolist()
        found["input"] = {"kind": "table", "columns": columns}
    return found


def _table(path: Path, spec: Spec) -> Settings:
    data, content = spec.data, read_file(path)
    labels = [data.label_column]
    if spec.task == "multilabel":
        labels += data.label_columns or spec.classes
    for label in labels:
        try:
            header = read_sheet(content, [label]).header
            break
        except BadInput as error:
            if error.code != "missing_column":
                raise SetupError(f"{path}: {error}") from None
    else:
        raise SetupError(
            f"{path} has no column named {labels[0]!r}. Name the labels' column with "
            "--set data.label_column=NAME or, for a column per finding, give --task multilabel "
            """and --set 'classes=["NAME", ...]'."""
        )
    patient = data.patient_column or patient_column(header)
    found: Settings = {"data": {"patient_column": patient}} if patient else {}
    if data.join == "file" and plain(data.file_column) not in map(plain, header):
        about = {"", *map(plain, [*labels, *data.subgroup_columns, patient or ""])}
        columns = [name for name in header if plain(name) not in about]
        found["input"] = {"kind": "table", "columns": columns}
    return found


def picture(samples: Sequence[Sample], spec: Spec) -> Settings:
    """[input] for images or volumes, from cases spread over the data."""
    shapes: list[Sequence[int]] = []
    channels, measured, kind = 1, False, spec.input.kind
    for sample in samples[:: max(1, len(samples) // _LOOKED_AT)]:
        try:
            decoded = sample.decode()
        except BadInput:  # it is listed with the others when all are read
            continue
        kind = kind if shapes else "volume" if decoded.stacked else "image"
        if decoded.stacked == (kind == "volume"):
            shapes.append(plan(decoded, spec.input.model_copy(update={"fit": "centre"})).scaled)
            channels = max([channels, *decoded.values.shape[len(decoded.shape) :]])
            measured |= decoded.measured
    size = np.median(shapes or [spec.input.size], axis=0)
    size = np.ceil(size * min(1, _LONGEST_SIDE[kind] / size.max())).astype(int).tolist()
    found = {"kind": kind, "size": size, "channels": channels}
    if "intensity" in spec.input.model_fields_set:
        return {"input": found}
    scaling = {"mean": [0.5], "std": [0.5]}
    return {"input": found | ({"intensity": "zscore"} if measured or kind == "volume" else scaling)}


def structures(samples: Sequence[Sample]) -> Settings:
    most = 0
    for sample in samples:
        try:
            most = max(most, int(sample.label().max()))
        except BadInput:
            continue
    if not most:
        raise SetupError("No mask marks a structure: each is empty, or cannot be read.")
    return {"classes": ["background", *(f"structure {n + 1}" for n in range(most))]}


def labels(samples: Sequence[Sample], spec: Spec, task: str | None) -> Settings:
    """The task and its classes. `samples` are read as for classification, which keeps them raw."""
    raw = np.array([np.ravel(sample.label) for sample in samples])
    if raw.shape[1] > 1:
        one_hot = raw.dtype.kind in "buif" and ((raw == 1).sum(axis=1) == 1).all()
        task = task or ("classification" if one_hot and raw.sum() == len(raw) else "multilabel")
        return {"task": task, "classes": [str(n) for n in range(raw.shape[1])]}
    cells = _distinct(raw.ravel().astype(str).tolist())
    if not task and any(";" in cell for cell in cells):
        raise SetupError(
            "A label has a semicolon, and may be a list. Say which: --task multilabel or --task "
            "classification."
        )
    if task == "multilabel" or (not task and any("|" in cell for cell in cells)):
        findings = [name.strip(" '\"[]") for cell in cells for name in re.split("[|;,]", cell)]
        unwanted = set(map(plain, spec.data.no_finding + spec.data.other_findings))
        wanted = [name for name in _distinct(findings) if plain(name) not in unwanted]
        return {"task": "multilabel", "classes": _classes(wanted)}
    values = _numbers(cells)
    if not task and any(value % 1 for value in values):
        return {"task": "regression"}
    if not task and len(values) > _MOST_NUMBERED_CLASSES:
        raise SetupError(
            f"The labels are {len(values)} different whole numbers. Say what they are: "
            "--task regression or --task classification."
        )
    if raw.dtype.kind in "buif":  # an array's numbers are positions
        cells = [str(n) for n in range(int(min(max(values, default=1), len(raw))) + 1)]
    return {"task": "classification", "classes": _classes(cells)}


def _distinct(names: list[str]) -> list[str]:
    return [
        name for key, name in sorted({plain(name): name for name in names[::-1]}.items()) if key
    ]


def _classes(names: list[str]) -> list[str]:
    """A slip of the keys must not become a class of its own."""
    first: dict[str, str] = {}
    for name in names:
        key = plain(unicodedata.normalize("NFKC", name)).rstrip(".,")
        if first.setdefault(key, name) != name:
            raise SetupError(f"The labels {first[key]!r} and {name!r} nearly match. Correct one.")
    return names


def _numbers(cells: list[str]) -> list[float]:
    """Those that are numbers, if most are: a stray "n/a" does not turn values into classes."""
    values = []
    for cell in cells:
        try:
            values.append(number(cell, ""))
        except ValueError:
            continue
    return values if 2 * len(values) > len(cells) else []
