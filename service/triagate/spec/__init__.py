"""The schema of model.toml."""

from triagate.spec.base import Name, Section, describe_errors, plain
from triagate.spec.input import InputSpec
from triagate.spec.model import DEFAULT_PASSES
from triagate.spec.root import Spec, read_spec

__all__ = [
    "DEFAULT_PASSES",
    "InputSpec",
    "Name",
    "Section",
    "Spec",
    "describe_errors",
    "plain",
    "read_spec",
]
