"""One case of a data set."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from triagate import inputs
from triagate.errors import BadInput, SetupError
from triagate.spec import Spec

_PROBLEMS_SHOWN = 10


@dataclass(frozen=True, slots=True)
class Sample:
    """`label` goes by the task.

    Classification: a class's name or position, as the data set gives it. Regression: a float.
    Multilabel: floats in the order of the classes: 1, 0, or NaN where it is not known.
    Segmentation: a function that gives the mask on the input's own grid, or raises BadInput.
    """

    source: str  # the file or row, as the user would look for it
    decode: Callable[[], inputs.Decoded]  # raises BadInput
    label: Any = None
    patient: str | None = None
    subgroups: Mapping[str, str] = field(default_factory=dict)  # by [data] subgroup_columns


def from_files(files: Sequence[Path], spec: Spec, label: Any = None) -> Sample:
    """One file, the slices of a series, or a file for each channel."""
    return Sample(str(files[0]), partial(_decode, files, spec), label)


def read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise BadInput(f"Cannot read {path.name}: {error.strerror}.") from None
    except ValueError:
        raise BadInput("A file's name cannot hold a null character.") from None


def refuse(problems: Sequence[str], headline: str) -> None:
    if problems:
        more = ["..."] if len(problems) > _PROBLEMS_SHOWN else []
        raise SetupError("\n  ".join([headline, *problems[:_PROBLEMS_SHOWN], *more]))


def _decode(files: Sequence[Path], spec: Spec) -> inputs.Decoded:
    if len(files) == 1:
        return inputs.decode(read_file(files[0]), spec.input)
    return inputs.decode_parts(((file.name, read_file(file)) for file in files), spec.input)
