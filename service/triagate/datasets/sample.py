"""One case of a data set."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from triagate import inputs
from triagate.errors import BadInput
from triagate.spec import Spec


@dataclass(frozen=True)
class Sample:
    source: str  # the file or row, as the user would look for it
    decode: Callable[[], inputs.Decoded]  # raises BadInput
    label: Any = None
    patient: str | None = None


def from_file(path: Path, spec: Spec, label: Any = None) -> Sample:
    def decode() -> inputs.Decoded:
        try:
            content = path.read_bytes()
        except OSError as error:
            raise BadInput(f"Cannot read {path.name}: {error.strerror}.") from None
        return inputs.decode(content, spec.input)

    return Sample(str(path), decode, label)
