"""A folder with a subfolder per class, with masks, or with a label table beside the files."""

from pathlib import Path

from triagate.datasets import labels, pairs, table
from triagate.datasets.files import by_case, files_under, is_table
from triagate.datasets.sample import Sample, from_files
from triagate.errors import BadInput, SetupError
from triagate.spec import Spec


def read(path: Path, spec: Spec, labelled: bool) -> list[Sample]:
    paired = pairs.find(path)
    if not labelled:
        files = files_under(paired[0] if paired else path)
        if spec.input.kind == "table":
            return [sample for file in files for sample in _rows(file, spec)]
        return [from_files(case, spec) for case in by_case(files, spec)]
    if spec.task == "segmentation" and paired:
        _refuse_columns(path, spec)
        return pairs.read(*paired, spec)
    files = files_under(path)
    tables = [file for file in files if is_table(file)]
    if len(tables) == 1 and tables[0].parent == path:
        return table.read(tables[0], spec, labelled)
    if spec.task == "segmentation":
        raise SetupError(
            f"{path} has no masks. Give it the folders images and labels (or masks), or imagesTr "
            "and labelsTr."
        )
    if loose := [file for file in files if file.parent == path]:
        raise SetupError(
            f"{loose[0]} has no label. Put each file in a subfolder named after its class, or "
            "give the path of a label table."
        )
    _refuse_columns(path, spec)
    cases = [[file] for file in files] if spec.input.kind == "table" else by_case(files, spec)
    try:
        return [
            from_files(case, spec, labels.from_cell(case[0].relative_to(path).parts[0], spec))
            for case in cases
        ]
    except BadInput as error:
        raise SetupError(f"{path}: subfolders are named after their label. {error}") from None


def _refuse_columns(path: Path, spec: Spec) -> None:
    """Ignoring them would count each of a patient's cases as another patient."""
    if spec.data.patient_column or spec.data.subgroup_columns:
        raise SetupError(
            f"model.toml names patient or subgroup columns, and {path} is not a table. Give a "
            "table with those, a column for the input, and a column for its label or mask."
        )


def _rows(file: Path, spec: Spec) -> list[Sample]:
    return table.read(file, spec, False) if is_table(file) else [from_files([file], spec)]
