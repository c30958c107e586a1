"""Synthetic files whose results a bundle remembers.

Replayed at load, they show whether this machine's decoders and runtime still compute what was
certified.
"""

from pathlib import Path

import numpy as np

from triagate import inputs
from triagate.arrays import Array, Floats
from triagate.bundle import Precision
from triagate.errors import BadInput
from triagate.runtime.network import Network, Passes
from triagate.spec import InputSpec

_VALUES_KEPT = 512
_TOLERANCE = {"float32": 1e-3, "float16": 1e-2}  # of the largest value


def record(
    folder: Path, files: list[bytes], spec: InputSpec, network: Network, precision: Precision
) -> None:
    arrays = {f"file{n}": np.frombuffer(file, dtype=np.uint8) for n, file in enumerate(files)}
    results = _results(files, spec, network)
    np.savez_compressed(folder / f"probes-{precision}.npz", allow_pickle=False, **arrays, **results)


def mismatch(folder: Path, spec: InputSpec, network: Network, precision: Precision) -> str | None:
    """What no longer gives the stored results, if anything."""
    with np.load(folder / f"probes-{precision}.npz") as stored:
        files = [stored[name].tobytes() for name in stored if name.startswith("file")]
        try:
            results = _results(files, spec, network)
        except BadInput:
            return "the decoder cannot read a file that it read at build time"
        for part, values in results.items():
            expected = stored[part]
            slack = _TOLERANCE[precision] * np.abs(expected[np.isfinite(expected)]).max(initial=0)
            if not np.allclose(values, expected, rtol=0, atol=slack, equal_nan=True):
                return f"the {part} of its probe files differ here from those at build time"
    return None


@np.errstate(all="ignore")
def _results(files: list[bytes], spec: InputSpec, network: Network) -> dict[str, Floats]:
    rows = []
    for file in files:
        tensor = inputs.prepare(inputs.decode(file, spec), spec).tensor
        run = Passes(network, tensor[None])
        outputs = [_thinned(one) for part in run.advance(network.passes) for one in part[0]]
        rows.append((_thinned(tensor), np.concatenate(outputs), _thinned(run.features)))
    columns = map(np.concatenate, zip(*rows, strict=True))
    return dict(zip(("tensors", "outputs", "features"), columns, strict=True))


def _thinned(values: Array) -> Array:
    places = np.linspace(0, values.size - 1, min(values.size, _VALUES_KEPT))
    return np.asarray(values.flat[places.astype(np.intp)])
