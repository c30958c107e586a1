"""Parsing a DICOM file, and reading its tags."""

import io
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from triagate.errors import BadInput
from triagate.inputs.decoded import check_bytes

if TYPE_CHECKING:
    from pydicom import Dataset

# pydicom's warnings quote tag values.
warnings.filterwarnings("ignore", module=r"pydicom\b")

PIXEL_KEYWORDS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_DEFLATED = "1.2.840.10008.1.2.1.99"
_NOT_ANATOMY = {"LOCALIZER", "SCOUT", "SCREEN SAVE", "DOSE_INFO", "DOSE REPORT", "CT_SOM5 PROT"}
_CHUNK = 2**14  # inflates to 17 MB at most


def recognises(content: bytes) -> bool:
    # Without a preamble, a file opens with a tag of group 2 (file meta) or group 8.
    return content[128:132] == b"DICM" or content[:2] in (b"\x02\x00", b"\x08\x00", b"\x00\x08")


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except BadInput:
        raise
    except Exception:  # of many types, and their messages quote tag values
        raise BadInput("The DICOM file is damaged, cut short or lacks its image tags.") from None


def read(content: bytes, pixels: bool = True) -> tuple[Dataset, int]:
    """With the size that it has in memory, which is checked before anything is inflated."""
    from pydicom import dcmread, uid

    with plain_errors():
        size = _inflated_size(content)
        dataset = dcmread(io.BytesIO(content), force=True, stop_before_pixels=not pixels)
        dataset.buffer = None  # or a series would be held twice
        if not dataset.file_meta.get("TransferSyntaxUID"):
            implicit, little = dataset.original_encoding
            explicit = uid.ExplicitVRLittleEndian if little else uid.ExplicitVRBigEndian
            dataset.file_meta.TransferSyntaxUID = (
                uid.ImplicitVRLittleEndian if implicit else explicit
            )
        return dataset, size


def read_header(content: bytes) -> Dataset:
    return read(content, pixels=False)[0]


def is_image(dataset: Dataset, if_unknown: bool = True) -> bool:
    """From the header. An instance of no known class may be an image that was cut short."""
    kind = dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID")
    keyword = getattr(kind, "keyword", "")
    return "Rows" in dataset or ("Image" in keyword if keyword else if_unknown)


def is_localiser(dataset: Dataset) -> bool:
    """Or a dose or protocol screen, which scanners also put beside a series."""
    return not _NOT_ANATOMY.isdisjoint(words(dataset, "ImageType"))


def frame_count(dataset: Dataset) -> int:
    return int(dataset.get("NumberOfFrames") or 1)


def group(dataset: Dataset, frame: int, keyword: str) -> Dataset:
    """Enhanced images keep in sequences what classic ones keep at the top."""
    # By number, since pydicom is slow to find that a keyword is absent.
    for tag, place in ((0x52009230, frame), (0x52009229, 0)):  # per frame, then shared
        if tag in dataset and dataset[tag].value and (items := dataset[tag][place].get(keyword)):
            found: Dataset = items[0]
            return found
    return dataset


def numbers(tags: Dataset, keyword: str) -> list[float]:
    if keyword not in tags or (element := tags[keyword]).is_empty:
        return []
    return [float(value) for value in (element.value if element.VM > 1 else [element.value])]


def first(tags: Dataset, keyword: str) -> Any:
    return next(iter(numbers(tags, keyword)), None)


def text(tags: Dataset, keyword: str) -> str:
    return str(tags.get(keyword) or "").strip()


def words(tags: Dataset, keyword: str) -> list[str]:
    """In capitals. A tag that is absent, empty or unreadable has one empty value."""
    try:
        element = tags[keyword]
        values = element.value if element.VM > 1 else [element.value] * element.VM
    except Exception:  # pydicom parses a value when it is first asked for
        values = []
    return [str(value).strip().upper() for value in values] or [""]


def _inflated_size(content: bytes) -> int:
    from pydicom.filereader import read_dataset, read_preamble

    read_preamble(stream := io.BytesIO(content), force=True)
    meta = read_dataset(stream, False, True, stop_when=lambda tag, *_: tag >> 16 != 2)
    if meta.get("TransferSyntaxUID") != _DEFLATED:
        return len(content)
    inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
    while not inflater.eof and (chunk := stream.read(_CHUNK)):
        size += len(inflater.decompress(chunk))
        check_bytes([size])
    return size
