"""An .npz file with `images` (or `features`) and `labels`, or MedMNIST's `<split>_images`."""

import zipfile
import zlib
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from triagate.arrays import Array
from triagate.datasets.sample import Sample
from triagate.errors import SetupError
from triagate.inputs.decoded import Decoded, from_array
from triagate.inputs.table import from_cells
from triagate.spec import Spec, plain


def read(path: Path, spec: Spec, split: str | None, labelled: bool) -> list[Sample]:
    key = "features" if spec.input.kind == "table" else "images"
    prefix = f"{split}_" if split else ""
    wanted = [prefix + key, prefix + "labels"] if labelled else [prefix + key]
    extra = [prefix + "patient_ids", prefix + "exam_ids"]
    arrays, names = load(path, [*wanted, *extra, "class_names"])
    if missing := [name for name in wanted if name not in arrays]:
        splits = [name.removesuffix(f"_{key}") for name in names if name.endswith(f"_{key}")]
        if splits and split not in splits:
            raise SetupError(f"Choose a part of {path.name} with --split: {', '.join(splits)}.")
        raise SetupError(f"{path.name} has no array {missing[0]!r}. It has: {', '.join(names)}.")

    cases = arrays[wanted[0]]
    groups = next((name for name in extra if name in arrays), None)
    for name in [*wanted[1:], *([groups] if groups else [])]:
        if len(arrays[name]) != len(cases):
            raise SetupError(f"{path.name} has {len(cases)} {key} and {len(arrays[name])} {name}.")
    labels = _labels(arrays[wanted[1]], arrays.get("class_names"), spec) if labelled else None
    return [
        Sample(
            f"{path}[{row}]",
            partial(_decode, case, spec),
            labels[row] if labels else None,
            str(arrays[groups][row]) if groups else None,
        )
        for row, case in enumerate(cases)
    ]


def load(path: Path, wanted: list[str]) -> tuple[dict[str, Array], list[str]]:
    """Those of `wanted` that the file has, and the names of all its arrays."""
    try:
        with path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as file:
            return {name: np.atleast_1d(file[name]) for name in wanted if name in file}, file.files
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error):
        raise SetupError(f"{path} is not a readable .npz file.") from None
    except ValueError:
        raise SetupError(
            f"{path.name} holds Python objects, which are unsafe to load. Save numbers or, for "
            "text, array.astype(str)."
        ) from None


def _decode(case: Array, spec: Spec) -> Decoded:
    if spec.input.kind == "table":
        return from_cells([str(value) for value in case.ravel().tolist()], spec.input.columns)
    return from_array(case)


def _labels(labels: Array, names: Array | None, spec: Spec) -> list[Any]:
    if labels.dtype.kind in "SU":
        return [str(label) for label in labels.astype(str).ravel()]
    same_classes = names is not None and set(map(plain, names.astype(str))) == set(
        map(plain, spec.classes)
    )
    if names is not None and same_classes and labels.size == len(labels):
        # The file's own order of the classes may not be the model's.
        by_number = dict(enumerate(names.astype(str).tolist()))
        return [by_number.get(label, label) for label in labels.ravel().tolist()]
    return list(labels)
