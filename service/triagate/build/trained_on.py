"""Which cases a model was trained on, so that `build` never certifies it on them.

`train` leaves the list beside each model file. It holds hashes of tensors, and no identifiers.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np

from triagate.arrays import Rows
from triagate.errors import SetupError

_OFTEN = 0.02


class _Listing(msgspec.Struct):
    version: Literal[1]
    digests: list[bytes]


def record(model: Path, digests: Iterable[bytes]) -> None:
    _beside(model).write_bytes(msgspec.json.encode(_Listing(1, sorted(set(digests)))))


def recorded(models: Iterable[Path]) -> set[bytes]:
    return {digest for model in models for digest in _read(_beside(model))}


def same_cases(matched: int, recorded: int, repeats: float) -> bool:
    """Whether matching hashes mean the same cases. `repeats` is the share of repeated rows.

    Where rows often repeat, other patients match too, and to drop them would leave only the rare
    rows. Then nothing short of the whole record shows that this is the data that it was made from.
    """
    return repeats < _OFTEN or matched == recorded


def unseen(
    models: Iterable[Path], patients: Sequence[str | None], digests: Sequence[bytes], repeats: float
) -> Rows:
    """The rows that no model was trained on, and whose patient has no such row either."""
    seen = recorded(models)
    if not same_cases(len(seen.intersection(digests)), len(seen), repeats):
        seen = set()
    cases = list(zip(patients, digests, strict=True))
    known = {patient for patient, digest in cases if patient and digest in seen}
    rows = np.flatnonzero([digest not in seen and who not in known for who, digest in cases])
    if not len(rows):
        raise SetupError(
            "The model was trained on these cases, which would give a false certificate. Build on "
            "patients that training never saw."
        )
    return rows


def _beside(model: Path) -> Path:
    return model.with_name(f"{model.name}.trained-on")


def _read(path: Path) -> list[bytes]:
    if not path.exists():
        return []
    try:
        return msgspec.json.decode(path.read_bytes(), type=_Listing).digests
    except msgspec.DecodeError:
        raise SetupError(f"{path} is damaged, or is from a newer version of Triagate.") from None
