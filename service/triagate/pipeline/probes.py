"""Synthetic files whose results a bundle remembers.

Replayed at load, they show whether this machine's decoders and runtime still compute what was
certified.
"""

from pathlib import Path

import numpy as np

from triagate import inputs
from triagate.arrays import Array, Floats
from triagate.errors import BadInput
from triagate.runtime.network import Network, Passes
from triagate.spec import InputSpec

_RESULTS = "probes.npz"
_VALUES_KEPT = 512
_TOLERANCE = 1e-3


def record(folder: Path, files: list[bytes], spec: InputSpec, network: Network) -> None:
    arrays = {f"file{n}": np.frombuffer(file, dtype=np.uint8) for n, file in enumerate(files)}
    np.savez_compressed(
        folder / _RESULTS, allow_pickle=False, **arrays, **_results(files, spec, network)
    )


def mismatch(folder: Path, spec: InputSpec, network: Network) -> str | None:
    """What no longer gives the stored results, if anything."""
    with np.load(folder / _RESULTS) as stored:
        files = [stored[name].tobytes() for name in stored if name.startswith("file")]
        try:
            results = _results(files, spec, network)
        except BadInput:
            return "the decoder cannot read a file that it read at build time"
        for part, values in results.items():
            expected = stored[part]
            scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
            if not np.allclose(values, expected, rtol=0, atol=_TOLERANCE * scale, equal_nan=True):
                return f"the {part} of its probe files differ here from those at build time"
    return None


def _results(files: list[bytes], spec: InputSpec, network: Network) -> dict[str, Floats]:
    tensors = np.stack([inputs.prepare(inputs.decode(file, spec), spec).tensor for file in files])
    run = Passes(network, tensors)
    outputs = np.concatenate([_thinned(part) for part in run.advance(network.passes)], axis=1)
    return {"tensors": _thinned(tensors), "outputs": outputs, "features": _thinned(run.features)}


def _thinned(values: Array) -> Array:
    rows = values.reshape(len(values), -1)
    return rows[:, np.unique(np.linspace(0, rows.shape[1] - 1, _VALUES_KEPT).astype(np.intp))]
