"""The files of a zip, each inflated only when its turn comes."""

import io
import struct
import zipfile
from collections.abc import Iterator

import imagecodecs

from triagate.errors import BadInput, TooLarge
from triagate.inputs.decoded import MAX_PARTS, check_bytes

_CLUTTER = {"thumbs.db", "desktop.ini", "dicomdir", "__macosx"}
# Python inflates the other methods without a bound.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_ENTRY = b"PK\x01\x02"
_LOCAL_HEADER = struct.Struct("<26xHH")  # the lengths of the name and the extras that follow it


def recognises(content: bytes) -> bool:
    return content.startswith((b"PK\x03\x04", b"PK\x05\x06"))


def is_data(name: str) -> bool:
    """False for what operating systems, Excel and PACS exports leave among files."""
    return not name.startswith((".", "~$")) and name.lower() not in _CLUTTER


def files(content: bytes) -> Iterator[tuple[str, bytes]]:
    """By name, without the notes that come with exports."""
    try:
        # Counted before the directory is parsed, which takes far more memory than its bytes.
        if content.count(_ENTRY) > MAX_PARTS:
            raise TooLarge(f"The zip has more than {MAX_PARTS:,} files.")
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = [member for member in archive.infolist() if _wanted(member)]
            check_bytes([sum(member.file_size for member in members)])
            for member in sorted(members, key=lambda member: member.filename):
                if member.compress_type not in _METHODS or member.flag_bits & 1:
                    raise BadInput(
                        "The zip has a password, or is not compressed with deflate.",
                        "unsupported_encoding",
                    )
                with archive.open(member) as stream:  # which checks where the member lies
                    deflated = member.compress_type == zipfile.ZIP_DEFLATED and member.file_size
                    file = _inflated(content, member) if deflated else stream.read(member.file_size)
                if not file or b"\0" in file[:1024]:  # every image format has one, and text none
                    yield member.filename, file
    except BadInput:
        raise
    except Exception:  # of many types, and their messages quote file names
        raise BadInput("The zip file is damaged or cut short.") from None


def _inflated(content: bytes, member: zipfile.ZipInfo) -> bytes:
    """With libdeflate, which takes under half of zlib's time."""
    header = member.header_offset
    start = header + _LOCAL_HEADER.size + sum(_LOCAL_HEADER.unpack_from(content, header))
    packed = content[start : start + member.compress_size]
    file = bytes(imagecodecs.deflate_decode(packed, raw=True, out=member.file_size))
    if len(file) != member.file_size or imagecodecs.deflate_crc32(file) != member.CRC:
        raise ValueError
    return file


def _wanted(member: zipfile.ZipInfo) -> bool:
    parts = [part for part in member.filename.replace("\\", "/").split("/") if part.strip(".")]
    return not member.is_dir() and all(map(is_data, parts))
