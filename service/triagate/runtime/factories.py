"""Running the user's own code to build a model, and only with leave to.

Whoever runs `init` or `build` chose the code. Whoever serves a bundle may have been handed it, so
there its fingerprint must be in TRIAGATE_TRUST_CODE.
"""

import hashlib
import importlib
import os
import sys
from collections.abc import Callable
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from triagate.errors import SetupError

_VARIABLE = "TRIAGATE_TRUST_CODE"
_chosen_here: set[str] = set()


def trust(source: str, arch: str, folder: Path) -> None:
    _chosen_here.add(_fingerprint(source, arch, _code(source, folder)))


def load_factory(source: str, name: str, arch: str, folder: Path) -> Callable[..., Any]:
    code = _code(source, folder)
    fingerprint = _fingerprint(source, arch, code)
    if fingerprint not in {*_chosen_here, *os.environ.get(_VARIABLE, "").replace(",", " ").split()}:
        raise SetupError(
            f"{folder} builds its model by running Python code: {arch}. If you trust that code, "
            f"set {_VARIABLE}={fingerprint}."
        )
    if source.endswith(".py"):
        # From the bytes that were checked, and with no __pycache__ written into a bundle.
        module = ModuleType(f"triagate_factory_{fingerprint}")
        module.__file__ = str(folder / source)
        sys.modules[module.__name__] = module
        exec(compile(code, module.__file__, "exec", dont_inherit=True), vars(module))
    else:
        module = importlib.import_module(source)
    factory: Callable[..., Any] = attrgetter(name)(module)
    return factory


def _code(source: str, folder: Path) -> bytes:
    try:
        return (folder / source).read_bytes() if source.endswith(".py") else b""
    except OSError as error:
        raise SetupError(f"Cannot read {folder / source}: {error.strerror}.") from None


def _fingerprint(source: str, arch: str, code: bytes) -> str:
    if source.endswith(".py"):  # each member of an ensemble has its own copy, under its own name
        arch = arch.replace(source, ".py", 1)
    return hashlib.sha256(hashlib.sha256(arch.encode()).digest() + code).hexdigest()[:32]
