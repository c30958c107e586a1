"""What a user may choose about training."""

from dataclasses import dataclass, field
from typing import Any, Literal

Symmetry = Literal["none", "mirror", "all"]
Settings = dict[str, Any]


@dataclass(frozen=True)
class Recipe:
    # Any part of the model.toml to be written. The rest is worked out from the data.
    settings: Settings = field(default_factory=dict)
    hold_out: float | None = None  # the share of patients left for `build`
    epochs: int = 30
    members: int = 3
    symmetry: Symmetry = "none"  # the changes of pose that leave a label true
    seed: int = 0


def merged(first: Settings, *others: Settings) -> Settings:
    """Later values win, key by key within a section."""
    result = dict(first)
    for key, value in (item for other in others for item in other.items()):
        both = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = merged(result[key], value) if both else value
    return result
