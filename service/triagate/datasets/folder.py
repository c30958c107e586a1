"""A folder with a subfolder per class, with masks, or with a label table beside the files."""

from pathlib import Path

from triagate.datasets import labels, pairs, table
from triagate.datasets.files import files_under, is_table
from triagate.datasets.sample import Sample, from_file
from triagate.errors import BadInput, SetupError
from triagate.spec import Spec


def read(path: Path, spec: Spec, labelled: bool) -> list[Sample]:
    paired = pairs.find(path)
    if not labelled:
        files = files_under(paired[0] if paired else path)
        if spec.input.kind == "table":
            return [sample for file in files for sample in _rows(file, spec)]
        return pairs.unlabelled([file for file in files if not is_table(file)], spec)
    if spec.task == "segmentation":
        if paired is None:
            raise SetupError(
                f"{path} has no masks. Give it the folders images and labels (or masks), or "
                "imagesTr and labelsTr."
            )
        return pairs.read(*paired, spec)
    files = files_under(path)
    tables = [file for file in files if is_table(file)]
    if len(tables) == 1 and tables[0].parent == path:
        return table.read(tables[0], spec, labelled)
    if loose := [file for file in files if file.parent == path]:
        raise SetupError(
            f"{loose[0]} has no label. Put each file in a subfolder named after its class, or "
            "give the path of a label table."
        )
    try:
        return [
            from_file(file, spec, labels.from_cell(file.relative_to(path).parts[0], spec))
            for file in files
        ]
    except BadInput as error:
        raise SetupError(f"{path}: subfolders are named after their label. {error}") from None


def _rows(file: Path, spec: Spec) -> list[Sample]:
    return table.read(file, spec, False) if is_table(file) else [from_file(file, spec)]
