"""A table whose rows are the cases, or name the files that are."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from triagate.datasets import labels, npz, pairs
from triagate.datasets.sample import Sample, from_file, read_file, refuse
from triagate.errors import BadInput, SetupError
from triagate.inputs.sheet import Sheet, read_sheet
from triagate.inputs.table import from_cells
from triagate.spec import Spec, plain


def read(path: Path, spec: Spec, labelled: bool, split: str | None = None) -> list[Sample]:
    data = spec.data
    own = spec.input.columns or ([] if data.join == "row" else [data.file_column])
    if not labelled and not own:
        return npz.read(path.with_suffix(".npz"), spec, split, False)
    about = [*filter(None, [data.patient_column]), *data.subgroup_columns] if labelled else []
    sheet, truths = _sheet(path, [*own, *about], _label_columns(spec) if labelled else [[]])
    cases = _cases(path, sheet, spec, split)
    samples, problems = [], []
    for (line, cells), case in zip(sheet.rows, cases, strict=True):
        source, row = f"{path}, line {line}", dict(zip([*own, *about, *truths], cells, strict=True))
        try:
            if labelled:
                case = _described(case, row, spec)
                case = _labelled(case, {name: row[name] for name in truths}, path, sheet, spec)
        except BadInput as error:
            problems.append(f"{source}: {error}")
        samples.append(replace(case, source=source) if labelled or spec.input.columns else case)
    refuse(problems, f"{len(problems):,} of {len(samples):,} rows cannot be used:")
    return samples


def _label_columns(spec: Spec) -> list[list[str]]:
    """The sets of columns that may hold the labels, the likeliest first."""
    data = spec.data
    if spec.task != "multilabel" or data.label_column != "label":
        return [[data.label_column]]
    return [data.label_columns] if data.label_columns else [spec.classes, [data.label_column]]


def _sheet(path: Path, columns: list[str], choices: list[list[str]]) -> tuple[Sheet, list[str]]:
    errors = []
    for truths in choices:
        try:
            return read_sheet(read_file(path), [*columns, *truths]), truths
        except BadInput as error:
            if error.code != "missing_column":
                raise SetupError(f"{path}: {error}") from None
            errors.append(error)
    raise SetupError(f"{path}: {errors[0]} model.toml names the columns.")


def _cases(path: Path, sheet: Sheet, spec: Spec, split: str | None) -> list[Sample]:
    if columns := spec.input.columns:
        return [
            Sample("", partial(from_cells, cells[: len(columns)], columns, sheet.separator))
            for _, cells in sheet.rows
        ]
    if spec.data.join == "row":
        cases = npz.read(arrays := path.with_suffix(".npz"), spec, split, False)
        if len(cases) != len(sheet.rows):
            raise SetupError(f"{path} has {len(sheet.rows)} rows, and {arrays} {len(cases)} cases.")
        return cases
    return [from_file(_beside(path, cells[0]), spec) for _, cells in sheet.rows]


def _described(case: Sample, row: dict[str, str], spec: Spec) -> Sample:
    data, patient = spec.data, case.patient
    if data.patient_column and not (patient := row[data.patient_column]):
        raise BadInput(f"{data.patient_column!r} is empty.")
    subgroups = {name: plain(row[name]) for name in data.subgroup_columns}
    return replace(case, patient=patient, subgroups=subgroups)


def _labelled(case: Sample, row: dict[str, str], path: Path, sheet: Sheet, spec: Spec) -> Sample:
    if list(row) != [spec.data.label_column]:
        return replace(case, label=labels.from_flags(list(row.values()), spec))
    cell = row[spec.data.label_column]
    if spec.task == "segmentation":
        return pairs.with_mask(case, _beside(path, cell))
    return replace(case, label=labels.from_cell(cell, spec, sheet.separator))


def _beside(table: Path, name: str) -> Path:
    return table.parent / name.replace("\\", "/")
