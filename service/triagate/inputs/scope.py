"""Whether a case is of the kind that the model is meant for."""

from typing import NamedTuple

from triagate.spec import plain
from triagate.spec.input import Scope


class Tags(NamedTuple):
    """Every value that a case's instances give, with "" for an instance that gives none."""

    modality: frozenset[str]
    body_part: frozenset[str]
    view: frozenset[str]


def outside(tags: Tags | None, scope: Scope | None) -> list[str]:
    """The keys of `scope` that the case does not meet."""
    if scope is None:
        return []
    unmet = []
    for key in Tags._fields:
        if allowed := {plain(value) for value in getattr(scope, key)}:
            # Without the tag, nothing shows that the case is in scope.
            allowed |= {""} if scope.untagged == "allow" else set()
            if not {plain(value) for value in (getattr(tags, key) if tags else [""])} <= allowed:
                unmet.append(key)
    return unmet
