"""Compiling the user's model into a trunk and T fixed passes."""

from collections.abc import Callable
from pathlib import Path

from triagate.methods import dropout, ensemble
from triagate.runtime.loading import NetworkPlan
from triagate.spec import Spec

_METHODS: dict[str, Callable[[Spec, Path, Path], NetworkPlan]] = {
    "mc_dropout": dropout.compile_network,
    "ensemble": ensemble.compile_network,
    "softmax": ensemble.compile_network,
}


def compile_network(spec: Spec, source: Path, folder: Path) -> NetworkPlan:
    """Read the model's files from `source`, and write the compiled ones into `folder`."""
    return _METHODS[spec.uncertainty.method](spec, source, folder)
