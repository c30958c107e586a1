"""The old part of the event log, in the blob store.

Events are numbered from 1 without a gap, and every segment holds equally many, so an event's number
says which blob has it.
"""

import asyncio
import gzip
import zlib

from msgspec import DecodeError, Struct, json

from triagate.errors import NotFound, TriagateError
from triagate.store.blobs import Blobs

FORMAT = 1
FOLDER = "events"
SEGMENT = 10_000  # part of the format


class _Segment(Struct):
    format: int
    first: int
    events: list[str]


class Archive:
    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs
        self._last_read = _Segment(FORMAT, 0, [])  # readers take a segment in several pages

    async def write(self, first: int, events: list[str]) -> None:
        assert (first % SEGMENT, len(events)) == (1, SEGMENT)
        plain = json.encode(_Segment(FORMAT, first, events))
        await self._blobs.put_named(_name(first), await asyncio.to_thread(gzip.compress, plain, 3))

    async def read(self, first: int, last: int) -> list[tuple[int, str]]:
        events: list[str] = []
        while (number := first + len(events)) <= last:
            segment = await self._segment(number - (number - 1) % SEGMENT)
            events += segment.events[number - segment.first : last + 1 - segment.first]
        return list(enumerate(events, first))

    async def _segment(self, first: int) -> _Segment:
        if self._last_read.first == first:
            return self._last_read
        try:
            plain = await asyncio.to_thread(gzip.decompress, await self._blobs.get(_name(first)))
            segment = json.decode(plain, type=_Segment)
        except (NotFound, OSError, EOFError, zlib.error, DecodeError):
            raise _damaged(first) from None
        if (segment.format, segment.first, len(segment.events)) != (FORMAT, first, SEGMENT):
            raise _damaged(first)
        self._last_read = segment
        return segment


def _name(first: int) -> str:
    return f"{FOLDER}/{first:015d}.json.gz"


def _damaged(first: int) -> TriagateError:
    message = f"Part of the event log is missing or damaged: {_name(first)} in the blob store."
    return TriagateError(message, "log_damaged")
