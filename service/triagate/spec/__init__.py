"""The schema of model.toml."""

from triagate.spec.base import Name, Section, describe_errors, plain
from triagate.spec.input import InputSpec
from triagate.spec.model import DEFAULT_PASSES, SAMPLED
from triagate.spec.policy import PolicySpec
from triagate.spec.root import Spec, read_spec

__all__ = [
    "DEFAULT_PASSES",
    "SAMPLED",
    "InputSpec",
    "Name",
    "PolicySpec",
    "Section",
    "Spec",
    "describe_errors",
    "plain",
    "read_spec",
]
