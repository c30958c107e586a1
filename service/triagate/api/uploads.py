"""Reading an upload into memory, within limits, and never onto disk."""

from collections.abc import Iterator
from contextlib import contextmanager

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from starlette.types import Receive

from triagate.errors import BadRequest, Overloaded, TooLarge

_MAX_PARTS = 64
_UPLOADS_IN_MEMORY = 4  # times the limit on one


class Allowance:
    """The bytes of all uploads in flight."""

    def __init__(self, max_upload_mib: int) -> None:
        self._limit = max_upload_mib * 2**20
        self._free = _UPLOADS_IN_MEMORY * self._limit

    @contextmanager
    def upload(self) -> Iterator["Upload"]:
        upload = Upload(self)
        try:
            yield upload
        finally:
            self._free += upload.size

    def check(self, size: int) -> None:
        if size > self._limit:
            raise TooLarge(f"An upload may take {self._limit // 2**20} MiB at most.")

    def take(self, size: int) -> None:
        if size > self._free:
            raise Overloaded("Too many large uploads are in progress. Try again shortly.")
        self._free -= size


class Upload:
    def __init__(self, allowance: Allowance) -> None:
        self._allowance = allowance
        self.size = 0

    async def read(self, receive: Receive, headers: dict[bytes, bytes]) -> bytes:
        """The raw body or, of a multipart one, its file."""
        self._allowance.check(int(headers.get(b"content-length", 0)))
        chunks, more = [], True
        while more:
            message = await receive()
            if message["type"] == "http.disconnect":
                raise BadRequest("The upload was cut short.", "incomplete_upload")
            chunk, more = message["body"], message["more_body"]
            self._allowance.take(len(chunk))
            self.size += len(chunk)
            self._allowance.check(self.size)
            chunks.append(chunk)
        content_type = headers.get(b"content-type", b"")
        if content_type[:10].lower() == b"multipart/":
            return _only_file(chunks, content_type)
        return b"".join(chunks)


def _only_file(chunks: list[bytes], content_type: bytes) -> bytes:
    parts: list[tuple[bytearray, list[bytes]]] = []
    ended = []

    def begin() -> None:
        if len(parts) == _MAX_PARTS:
            raise TooLarge(f"A multipart body may have {_MAX_PARTS} parts at most.")
        parts.append((bytearray(), []))

    try:
        parser = MultipartParser(
            parse_options_header(content_type)[1][b"boundary"],
            {
                "on_part_begin": begin,
                "on_header_value": lambda data, start, end: parts[-1][0].extend(data[start:end]),
                "on_part_data": lambda data, start, end: parts[-1][1].append(data[start:end]),
                "on_end": lambda: ended.append(True),
            },
        )
        for chunk in chunks:
            parser.write(chunk)
    except (KeyError, FormParserError):
        ended.clear()
    if not ended:
        raise BadRequest("The multipart body is malformed or cut short.", "bad_multipart")
    files = [part for part in parts if b"filename" in part[0]] or parts
    if len(files) != 1:
        raise BadRequest(f"Send one file per case. This body has {len(files)}.", "bad_multipart")
    return b"".join(files[0][1])
