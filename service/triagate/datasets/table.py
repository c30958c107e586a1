"""A table whose rows are the cases, or name the files that are."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from triagate.datasets import labels, npz, pairs
from triagate.datasets.join import Finder, without_leading_zeros
from triagate.datasets.sample import Sample, from_files, read_file, refuse
from triagate.errors import BadInput, SetupError
from triagate.inputs.sheet import Sheet, read_sheet
from triagate.inputs.table import from_cells
from triagate.spec import Spec, plain

_Row = dict[str, str]
_PATIENT_COLUMNS = ("patient id", "patientid", "patient", "subject id", "subject")


def read(path: Path, spec: Spec, labelled: bool, split: str | None = None) -> list[Sample]:
    data = spec.data
    own = spec.input.columns or ([] if data.join == "row" else [data.file_column])
    arrays = [] if own else npz.read(path.with_suffix(".npz"), spec, split, False)
    if not own and not labelled:
        return arrays
    about = [*filter(None, [data.patient_column]), *data.subgroup_columns] if labelled else []
    sheet, truths = _sheet(path, [*own, *about], _label_columns(spec) if labelled else [[]])
    if labelled and not data.patient_column and (found := patient_column(sheet.header)):
        # To overlook it would count a patient several times, and give a false certificate.
        data = data.model_copy(update={"patient_column": found})
        return read(path, spec.model_copy(update={"data": data}), labelled, split)
    if not own and len(arrays) != len(sheet.rows):
        raise SetupError(f"{path} has {len(sheet.rows)} rows, and its .npz {len(arrays)} cases.")

    finder, samples, problems = Finder(path.parent, spec), [], []
    earlier: dict[str, tuple[int, Any]] = {}
    for place, (line, cells) in enumerate(sheet.rows):
        source, row = f"{path}, line {line}", dict(zip([*own, *about, *truths], cells, strict=True))
        try:
            if spec.input.columns:
                case = Sample(source, partial(from_cells, cells[: len(own)], own, sheet.grouping))
            else:
                case = from_files(finder.files(cells[0]), spec) if own else arrays[place]
            if labelled:
                case = _labelled(_described(case, row, spec), row, truths, path, sheet, spec)
                _check_repeat(case, earlier.setdefault(case.source, (line, case.label)))
                case = replace(case, source=source)
            samples.append(case)
        except BadInput as error:
            problems.append(f"{source}: {error}")
    refuse(problems, f"{len(problems):,} of {len(sheet.rows):,} rows cannot be used:")
    return samples


def patient_column(header: list[str]) -> str | None:
    """The column that names patients, if its name is a usual one."""
    return next((name for name in header if plain(name) in _PATIENT_COLUMNS), None)


def _label_columns(spec: Spec) -> list[list[str]]:
    """The sets of columns that may hold the labels, the likeliest first."""
    data = spec.data
    if spec.task != "multilabel":
        return [[data.label_column]]
    if data.label_columns or data.label_column != "label":
        return [data.label_columns or [data.label_column]]
    return [spec.classes, [data.label_column]]


def _sheet(path: Path, columns: list[str], choices: list[list[str]]) -> tuple[Sheet, list[str]]:
    errors = []
    for truths in choices:
        try:
            return read_sheet(read_file(path), [*columns, *truths]), truths
        except BadInput as error:
            if error.code != "missing_column":
                raise SetupError(f"{path}: {error}") from None
            errors.append(error)
    raise SetupError(
        f"{path}: {errors[0]} Give your columns' names in model.toml: file_column, label_column "
        "and patient_column under [data], or a table model's columns under [input]."
    )


def _described(case: Sample, row: _Row, spec: Spec) -> Sample:
    data, patient = spec.data, case.patient
    if data.patient_column:
        # Taking two patients for one costs a little data; one for two, a false certificate.
        patient = without_leading_zeros(row[data.patient_column].casefold())
        if not patient:
            raise BadInput(f"{data.patient_column!r} is empty.")
        if case.patient and without_leading_zeros(case.patient.casefold()) != patient:
            raise BadInput("The .npz has another patient in this row. Is the table in its order?")
    subgroups = {name: plain(row[name]) for name in data.subgroup_columns}
    return replace(case, patient=patient, subgroups=subgroups)


def _labelled(
    case: Sample, row: _Row, truths: list[str], path: Path, sheet: Sheet, spec: Spec
) -> Sample:
    cells = [row[name] for name in truths]
    if spec.task == "multilabel" and truths != [spec.data.label_column]:
        return replace(case, label=labels.from_flags(cells, spec))
    if spec.task == "segmentation":
        return pairs.with_mask(case, path.parent / cells[0].replace("\\", "/"))
    return replace(case, label=labels.from_cell(cells[0], spec, sheet.grouping))


def _check_repeat(case: Sample, earlier: tuple[int, Any]) -> None:
    line, label = earlier
    if isinstance(label, str):
        same = plain(label) == plain(case.label)
    else:
        same = callable(label) or np.array_equal(label, case.label, equal_nan=True)
    if not same:
        raise BadInput(f"Line {line} gives this case another label. Give each case one row.")
