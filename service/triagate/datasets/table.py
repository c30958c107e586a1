"""A table whose rows are the cases, or name the files that are."""

from functools import partial
from pathlib import Path

from triagate.datasets.sample import Sample, from_file
from triagate.errors import BadInput, SetupError
from triagate.inputs.sheet import read_sheet
from triagate.inputs.table import from_cells
from triagate.spec import Spec


def is_table(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv")


def read(path: Path, spec: Spec, labelled: bool) -> list[Sample]:
    data = spec.data
    own = spec.input.columns or [data.file_column]
    about = [data.label_column, *filter(None, [data.patient_column])] if labelled else []
    try:
        sheet = read_sheet(path.read_bytes(), [*own, *about])
    except BadInput as error:
        hint = " model.toml names the columns." if error.code == "missing_column" else ""
        raise SetupError(f"{path}: {error}{hint}") from None

    samples = []
    for line, cells in sheet.rows:
        source = f"{path}, line {line}"
        label, patient, *_ = [*cells[len(own) :], None, None]
        if patient == "":
            raise SetupError(f"{source}: {data.patient_column!r} is empty.")
        if spec.input.kind == "table":
            decode = partial(from_cells, cells[: len(own)], own, sheet.separator)
            samples.append(Sample(source, decode, label, patient))
        else:
            file = from_file(path.parent / cells[0].replace("\\", "/"), spec)
            samples.append(Sample(source if labelled else file.source, file.decode, label, patient))
    return samples
