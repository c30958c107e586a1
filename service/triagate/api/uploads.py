"""Reading an upload into memory, within limits, and never onto disk."""

import zlib
from typing import Self

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from starlette.types import Receive

from triagate.errors import BadRequest, TooLarge, UnknownFormat
from triagate.inputs.decoded import MAX_PARTS
from triagate.serving.room import Room

Headers = dict[bytes, bytes]

_INFLATE_STEP = 2**20


def is_multipart(headers: Headers) -> bool:
    return headers.get(b"content-type", b"")[:10].lower() == b"multipart/"


class Upload:
    """One request's part of the room."""

    def __init__(self, room: Room) -> None:
        self._room = room
        self._size = 0
        self._urgent = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._room.give_back(self._size)

    async def read(self, receive: Receive, headers: Headers, urgent: bool = False) -> list[bytes]:
        """The raw body or, of a multipart one, each file."""
        declared, self._urgent = int(headers.get(b"content-length", 0)), urgent
        self._room.check(declared)
        self._room.expect(declared, urgent)
        parts = _Parts(headers[b"content-type"]) if is_multipart(headers) else None
        chunks: list[bytes] = []
        keep = parts.write if parts else chunks.append
        more = True
        while more:
            message = await receive()
            if message["type"] == "http.disconnect":
                raise BadRequest("The upload was cut short.", "incomplete_upload")
            chunk, more = message["body"], message["more_body"]
            self._count(chunk)
            keep(chunk)
        return parts.files() if parts else [b"".join(chunks)]

    def inflate(self, body: bytes, encoding: bytes) -> bytes:
        """Undo a Content-Encoding. What comes out counts against the same limit."""
        if encoding.lower() not in (b"gzip", b"deflate"):
            raise UnknownFormat("Content-Encoding may be gzip or deflate.")
        inflater, chunks = zlib.decompressobj(zlib.MAX_WBITS | 32), []
        try:
            for start in range(0, len(body), _INFLATE_STEP):
                rest = body[start : start + _INFLATE_STEP]
                while chunk := inflater.decompress(rest, _INFLATE_STEP):
                    self._count(chunk)
                    chunks.append(chunk)
                    rest = inflater.unconsumed_tail
        except zlib.error:
            raise BadRequest("The compressed body is damaged.") from None
        if not inflater.eof:
            raise BadRequest("The compressed body is cut short.", "incomplete_upload")
        return b"".join(chunks)

    def _count(self, chunk: bytes) -> None:
        self._room.check(self._size + len(chunk))
        self._room.take(len(chunk), self._urgent)
        self._size += len(chunk)


class _Parts:
    """A multipart body, split as it arrives so that it is in memory once."""

    def __init__(self, content_type: bytes) -> None:
        self._parts: list[tuple[bool, bytes]] = []
        self._header = bytearray()
        self._data: list[bytes] = []
        self._ended = False
        self._is_form = content_type.lower().startswith(b"multipart/form-data")
        try:
            self._parser = MultipartParser(
                parse_options_header(content_type)[1][b"boundary"],
                {
                    "on_header_value": lambda data, start, end: self._header.extend(
                        data[start:end]
                    ),
                    "on_part_data": lambda data, start, end: self._data.append(data[start:end]),
                    "on_part_end": self._end_part,
                    "on_end": self._end,
                },
            )
        except KeyError, FormParserError:
            raise _malformed() from None

    def write(self, chunk: bytes) -> None:
        try:
            self._parser.write(chunk)
        except FormParserError:
            raise _malformed() from None

    def files(self) -> list[bytes]:
        """Form fields beside the files are left out."""
        if not self._ended or not self._parts:
            raise _malformed()
        files = [content for named, content in self._parts if named or not self._is_form]
        return files or [content for _, content in self._parts]

    def _end_part(self) -> None:
        if len(self._parts) == MAX_PARTS:
            raise TooLarge(f"A multipart body may have {MAX_PARTS:,} parts at most.")
        self._parts.append((b"filename" in self._header, b"".join(self._data)))
        self._header.clear()
        self._data.clear()

    def _end(self) -> None:
        self._ended = True


def _malformed() -> BadRequest:
    return BadRequest("The multipart body is malformed, empty or cut short.", "bad_multipart")
