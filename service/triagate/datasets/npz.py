"""An .npz file with `images` (or `features`) and `labels` (or `masks`), or MedMNIST's layout."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from triagate.arrays import Array
from triagate.datasets import labels
from triagate.datasets.packed import load, row_of
from triagate.datasets.sample import Sample, refuse
from triagate.errors import BadInput, SetupError
from triagate.inputs.decoded import Decoded, from_array
from triagate.inputs.mask import mask_from_array
from triagate.inputs.sheet import listed
from triagate.inputs.table import from_cells
from triagate.spec import Spec, plain

__all__ = ["load", "read"]


def read(path: Path, spec: Spec, split: str | None, labelled: bool) -> list[Sample]:
    key = "features" if spec.input.kind == "table" else "images"
    truth = "masks" if spec.task == "segmentation" else "labels"
    prefix = f"{split}_" if split else ""
    subgroups = spec.data.subgroup_columns if labelled else []
    wanted = [prefix + name for name in ([key, truth, *subgroups] if labelled else [key])]
    patients = spec.data.patient_column if labelled else None
    extra = [prefix + name for name in (patients, "patient_ids", "exam_ids") if name]
    arrays, names = load(path, [*wanted, *extra, "class_names"])
    if missing := [name for name in wanted if name not in arrays]:
        splits = [name.removesuffix(f"_{key}") for name in names if name.endswith(f"_{key}")]
        if splits and split not in splits:
            raise SetupError(f"Choose a part of {path.name} with --split: {', '.join(splits)}.")
        raise SetupError(f"{path.name} has no array {missing[0]!r}. It has: {', '.join(names)}.")

    cases = arrays[wanted[0]]
    groups = next((name for name in extra if name in arrays), None)
    if patients and not groups:
        raise SetupError(
            f"model.toml has patient_column = {patients!r}, and {path.name} has no array "
            f"{extra[0]!r} or {extra[1]!r}. It has: {', '.join(names)}."
        )
    for name in [*wanted[1:], *([groups] if groups else [])]:
        if len(arrays[name]) != len(cases):
            raise SetupError(f"{path.name} has {len(cases)} {key} and {len(arrays[name])} {name}.")
    truths = _labels(path, arrays[wanted[1]], arrays.get("class_names"), spec) if labelled else None
    return [
        Sample(
            f"{path}[{row}]",
            partial(_decode, cases, row, spec),
            truths[row] if truths else None,
            str(arrays[groups][row]) if groups else None,
            {name: plain(str(arrays[prefix + name][row].astype(str))) for name in subgroups},
        )
        for row in range(len(cases))
    ]


def _decode(cases: Array, row: int, spec: Spec) -> Decoded:
    case = row_of(cases, row)
    if spec.input.kind == "table":
        return from_cells([str(value) for value in case.ravel().tolist()], spec.input.columns)
    return from_array(case, spec.input.kind == "volume")


def _mask(masks: Array, row: int, dimensions: int) -> Array:
    mask = row_of(masks, row)
    return mask_from_array(mask.squeeze() if mask.ndim > dimensions else mask)


def _labels(path: Path, values: Array, names: Array | None, spec: Spec) -> list[Any]:
    own = [] if names is None else [plain(name) for name in names.astype(str)]
    # The file's own order of the classes may not be the model's.
    classes = [plain(name) for name in spec.classes]
    by_name = own and set(classes) <= set(own) and spec.task != "segmentation"
    places = {name: place for place, name in reversed(list(enumerate(own)))}
    order = [places[name] for name in classes] if by_name else None
    moved = [name for at, name in enumerate(classes) if places.get(name, at) != at]
    if moved and not order and values.dtype.kind not in "SU":
        raise SetupError(
            f"{path.name} numbers {listed(moved)} otherwise than model.toml does. Give its "
            "class_names and the model's classes the same names, and for masks the same order."
        )
    if spec.task == "segmentation":
        dimensions = len(spec.input.shape) - 1
        return [partial(_mask, values, row, dimensions) for row in range(len(values))]
    if order and values.shape[1:] == (len(own),) and len(own) > 1:
        values, order = values[:, order], None
    if spec.task == "classification":
        if values.dtype.kind in "SU":
            return [str(label) for label in values.astype(str).ravel()]
        if order and values.size == len(values):
            by_number = dict(enumerate(own))
            return [by_number.get(label, label) for label in values.ravel().tolist()]
        return list(values)

    flags = spec.task == "multilabel" and values.shape[1:] == (len(classes),)
    if flags and values.dtype.kind in "biuf" and ((values == 0) | (values == 1)).all():
        return list(values.astype(np.float64))  # nothing is left to interpret, cell by cell

    parsed, problems = [], []
    for row, label in enumerate(values):
        try:
            parsed.append(_label(np.ravel(label), spec))
        except BadInput as error:
            problems.append(f"{path}[{row}]: {error}")
    refuse(problems, f"{len(problems):,} of {len(values):,} labels cannot be used:")
    return parsed


def _label(label: Array, spec: Spec) -> Any:
    cells = label.astype(str).tolist()
    if spec.task == "multilabel" and (label.dtype.kind not in "SU" or len(cells) > 1):
        return labels.from_flags(cells, spec)
    if len(cells) != 1:
        raise BadInput(f"The label is {len(cells)} values, and must be one.")
    return labels.from_cell(cells[0], spec)
