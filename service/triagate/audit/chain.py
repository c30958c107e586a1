"""The hash chain over the event log."""

import hashlib
import re
from typing import NamedTuple, Self

from triagate.errors import BadRequest
from triagate.store import Store

FORMAT = 1
SEAL_EVERY = 1000  # entries between the heads that are stored for good
PATTERN = r"^([0-9]{1,18}):([0-9a-f]{64})$"
HEAD_KEY = "trail:head"


class Head(NamedTuple):
    """The state of the chain after some entries, written as NUMBER:HASH."""

    number: int = 0
    hash: str = "0" * 64

    def after(self, event: bytes) -> Head:
        return Head(self.number + 1, hashlib.sha256(self.hash.encode() + event).hexdigest())

    def __str__(self) -> str:
        return f"{self.number}:{self.hash}"

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := re.fullmatch(PATTERN, text)):
            raise BadRequest("A head is NUMBER:HASH, as `triagate audit head` prints it.")
        return cls(int(match[1]), match[2])


def seal_key(number: int) -> str:
    return f"trail:seal:{number}"


def stored_form(head: Head) -> str:
    return f"{FORMAT} {head}"


async def stored(store: Store, key: str) -> tuple[int, Head]:
    """A record's version and its head. Without the record, 0 and the empty chain."""
    if record := await store.get(key):
        return record.version, Head.parse(record.value.partition(" ")[2])
    return 0, Head()
