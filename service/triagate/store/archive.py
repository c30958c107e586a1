"""The old part of the event log, in the blob store.

Events are numbered from 1 without a gap, and every segment holds equally many, so an event's number
says which blob has it.
"""

import asyncio
import gzip
import zlib

import imagecodecs
from msgspec import DecodeError, Struct, msgpack

from triagate.errors import NotFound, TriagateError
from triagate.store.blobs import Blobs

FORMAT = 2
FOLDER = "events"
SEGMENT = 10_000  # part of the format
_CACHE_BYTES = 2**26  # about nine segments of a model with few classes


class _Segment(Struct):
    format: int
    first: int
    events: list[str]


class Archive:
    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs
        # Each follower takes a segment in several pages, and each is at a place of its own.
        self._recent: dict[int, tuple[list[str], int]] = {}  # with their bytes; the latest last

    async def write(self, first: int, events: list[str]) -> None:
        assert (first % SEGMENT, len(events)) == (1, SEGMENT)
        plain = msgpack.encode(_Segment(FORMAT, first, events))
        # libdeflate takes half of zlib's time. Its decoder would trust a damaged file's size.
        packed = await asyncio.to_thread(imagecodecs.gzip_encode, plain, level=1)
        await self._blobs.put_named(_name(first), bytes(packed))

    async def read(self, first: int, last: int) -> list[tuple[int, str]]:
        events: list[str] = []
        while (number := first + len(events)) <= last:
            start = number - (number - 1) % SEGMENT
            events += (await self._segment(start))[number - start : last + 1 - start]
        return list(enumerate(events, first))

    async def _segment(self, first: int) -> list[str]:
        recent = self._recent
        recent[first] = recent.pop(first) if first in recent else await self._load(first)
        events, _ = recent[first]
        while len(recent) > 1 and sum(size for _, size in recent.values()) > _CACHE_BYTES:
            del recent[next(iter(recent))]
        return events

    async def _load(self, first: int) -> tuple[list[str], int]:
        try:
            plain = await asyncio.to_thread(gzip.decompress, await self._blobs.get(_name(first)))
            segment = msgpack.decode(plain, type=_Segment)
        except NotFound, OSError, EOFError, zlib.error, DecodeError:
            raise _damaged(first) from None
        if (segment.format, segment.first, len(segment.events)) != (FORMAT, first, SEGMENT):
            raise _damaged(first)
        return segment.events, len(plain)


def _name(first: int) -> str:
    return f"{FOLDER}/{first:015d}.msgpack.gz"


def _damaged(first: int) -> TriagateError:
    message = f"Part of the event log is missing or damaged: {_name(first)} in the blob store."
    return TriagateError(message, "log_damaged")
