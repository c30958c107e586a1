"""The backup format: gzip, holding a title line and then frames of a length and MessagePack."""

import gzip
import os
import secrets
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import DecodeError, Struct, msgpack

from triagate.errors import SetupError
from triagate.store.changes import Patch
from triagate.store.folder import create_private, sync_folder

FORMAT = 1
_TITLE = b"triagate backup, format "


class Rows(Struct, tag=True):
    patch: Patch


class Events(Struct, tag=True):
    first: int
    events: list[str]


class Blob(Struct, tag=True):
    name: str
    content: bytes


class End(Struct, tag=True):
    at: float  # the moment that was copied
    salt: str
    created_at: float
    events: int
    blobs: int
    lost: int  # files that cases name, and the blob store did not have


Frame = Rows | Events | Blob | End


@contextmanager
def writing(path: Path) -> Iterator[Callable[[Frame], None]]:
    """The file is its owner's alone, and gets its name only once it is whole and on disk."""
    draft = path.with_name(f".{path.name}-{secrets.token_hex(4)}")
    try:
        with open(draft, "xb", opener=create_private) as raw:
            with gzip.GzipFile("", "wb", 1, raw) as file:

                def write(frame: Frame) -> None:
                    packed = msgpack.encode(frame)
                    file.write(len(packed).to_bytes(8))
                    file.write(packed)

                file.write(b"%s%d\n" % (_TITLE, FORMAT))
                yield write
            raw.flush()
            os.fsync(raw.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync_folder(path.parent)


def frames(path: Path) -> Iterator[Frame]:
    """Raises SetupError, perhaps only at the end, if the file is damaged or cut short."""
    decode, frame = msgpack.Decoder(Frame).decode, None
    try:
        with gzip.open(path) as file:
            title = file.readline(100)
            if not title.startswith(_TITLE):
                raise SetupError(f"{path} is not a Triagate backup.")
            if title != b"%s%d\n" % (_TITLE, FORMAT):
                raise SetupError(f"{path} was written by another version of Triagate.")
            while length := file.read(8):
                frame = decode(_read(file, int.from_bytes(length)))
                yield frame
    except gzip.BadGzipFile, EOFError, zlib.error, DecodeError, UnicodeError:
        frame = None
    if not isinstance(frame, End):
        raise SetupError(f"{path} is damaged or cut short, or is not a Triagate backup.")


def _read(file: gzip.GzipFile, length: int) -> bytearray:
    """In parts, since a damaged length may be beyond any memory."""
    content = bytearray()
    while len(content) < length:
        if not (part := file.read(min(length - len(content), 2**24))):
            raise EOFError
        content += part
    return content
