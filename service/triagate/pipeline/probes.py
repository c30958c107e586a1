"""Synthetic files whose results a bundle remembers.

Replayed at load, they show whether this machine's decoders and runtime still compute what was
certified. Every file goes through its decoder, and the first through every pass in each precision.
"""

import sys
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from triagate import inputs
from triagate.arrays import Array, Floats
from triagate.bundle import Precision
from triagate.errors import BadInput
from triagate.runtime.network import Network, Passes
from triagate.spec import InputSpec

_VALUES_KEPT = 512
# Of the largest value. Integers are exact, but a rounding before them can move one by a level.
_TOLERANCE = {"float32": 1e-3, "float16": 1e-2, "int8": 5e-3}


def record(
    folder: Path, files: list[bytes], spec: InputSpec, networks: Mapping[Precision, Network]
) -> None:
    arrays: dict[str, Array] = {}
    for n, file in enumerate(files):
        arrays[f"file{n}"] = np.frombuffer(file, dtype=np.uint8)
        arrays[f"tensor{n}"] = _thinned(_tensor(file, spec))
    for precision, network in networks.items():
        results = _results(_tensor(files[0], spec), network)
        arrays |= {f"{precision}-{part}": values for part, values in results.items()}
    np.savez_compressed(folder / "probes.npz", allow_pickle=False, **arrays)


class Probes:
    """Each check gives what no longer has the stored results, if anything."""

    def __init__(self, folder: Path, spec: InputSpec) -> None:
        self._spec = spec
        with np.load(folder / "probes.npz") as stored:
            self._stored = dict(stored)
        names = (name for name in self._stored if name.startswith("file"))
        self._unchecked = {
            name.removeprefix("file"): self._stored[name].tobytes() for name in names
        }

    def check_decoders(self, lazily: bool) -> str | None:
        """`lazily` leaves DICOM, whose libraries are slow to import, until pydicom is loaded.

        No DICOM case can be decoded before then, so a check before each batch comes in time.
        """
        for number, file in list(self._unchecked.items()):
            if lazily and "pydicom" not in sys.modules and file[128:132] == b"DICM":
                continue
            del self._unchecked[number]
            try:
                tensor = _tensor(file, self._spec)
            except BadInput:
                return "the decoder cannot read a file that it read at build time"
            if fault := self._compare(f"tensor{number}", _thinned(tensor), "tensors", "float32"):
                return fault
        return None

    def check_network(self, network: Network, precision: Precision) -> str | None:
        """Only once the decoders have passed."""
        tensor = _tensor(self._stored["file0"].tobytes(), self._spec)
        for part, values in _results(tensor, network).items():
            if fault := self._compare(f"{precision}-{part}", values, part, precision):
                return fault
        return None

    def _compare(self, name: str, values: Floats, part: str, precision: Precision) -> str | None:
        expected = self._stored[name]
        slack = _TOLERANCE[precision] * np.abs(expected[np.isfinite(expected)]).max(initial=0)
        if values.shape == expected.shape and np.allclose(values, expected, 0, slack, True):
            return None
        return f"the {part} of its probe files differ here from those at build time"


def _tensor(file: bytes, spec: InputSpec) -> Floats:
    return inputs.prepare(inputs.decode(file, spec), spec).tensor


@np.errstate(all="ignore")
def _results(tensor: Floats, network: Network) -> dict[str, Floats]:
    run = Passes(network, tensor[None])
    outputs = [_thinned(one) for part in run.advance(network.passes) for one in part[0]]
    return {"outputs": np.concatenate(outputs), "features": _thinned(run.features)}


def _thinned(values: Array) -> Array:
    places = np.linspace(0, values.size - 1, min(values.size, _VALUES_KEPT))
    return np.asarray(values.flat[places.astype(np.intp)])
