"""What is read from a store, and what is committed to it."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from triagate.cases import Entry


class Record(NamedTuple):
    version: int
    value: str


class Write(NamedTuple):
    """Applies if the record is still at `version`, where 0 is absent. None deletes it."""

    key: str
    version: int
    value: str | None


class Change(Struct, array_like=True):
    """All of it happens, or none. Entries are dropped first, and put after."""

    writes: Sequence[Write]
    drop: Sequence[Entry] = ()
    put: Sequence[Entry] = ()
    events: Sequence[str] = ()

    @classmethod
    def of(cls, *changes: Change) -> Change:
        """Several changes, to different records, as one."""
        return cls(
            [write for change in changes for write in change.writes],
            [entry for change in changes for entry in change.drop],
            [entry for change in changes for entry in change.put],
            [event for change in changes for event in change.events],
        )

    def __add__(self, other: Change) -> Change:
        return Change.of(self, other)


class Patch(Struct):
    """Part of a copy of the store. Laid over one another in order, patches give one moment."""

    records: Sequence[tuple[str, str | None]] = ()
    drop: Sequence[Entry] = ()
    put: Sequence[Entry] = ()
    last_event: int = 0  # in the final patch: how long the log was at that moment
