"""DICOM images, as a viewer would first show them (PS3.3 C.11)."""

import io
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from triagate.arrays import Array
from triagate.errors import BadInput
from triagate.inputs.decoded import Decoded, check_size, image

if TYPE_CHECKING:
    from pydicom import Dataset

# pydicom's warnings quote tag values.
warnings.filterwarnings("ignore", module=r"pydicom\b")


def recognises(content: bytes) -> bool:
    # Without a preamble, a file opens with a tag of group 2 (file meta) or group 8.
    return content[128:132] == b"DICM" or content[:2] in (b"\x02\x00", b"\x08\x00")


def decode(content: bytes) -> Decoded:
    try:
        dataset = _read(content)
        return image(_render(dataset))._replace(patient=str(dataset.get("PatientID") or "") or None)
    except BadInput:
        raise
    except Exception:  # of many types, and their messages quote tag values
        raise BadInput("The DICOM file is damaged, cut short or lacks its image tags.") from None


def _read(content: bytes) -> "Dataset":
    from pydicom import dcmread, uid

    if uid.DeflatedExplicitVRLittleEndian.encode() in content[:2048]:
        raise _unsupported(uid.DeflatedExplicitVRLittleEndian.name)
    dataset = dcmread(io.BytesIO(content), force=True)
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit, _ = dataset.original_encoding
        syntax = uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
        dataset.file_meta.TransferSyntaxUID = syntax
    if (syntax := dataset.file_meta.TransferSyntaxUID).is_compressed:
        raise _unsupported(syntax.name)
    if "PixelData" not in dataset:
        raise BadInput("The DICOM file holds no image, or is cut short.")
    if (frames := int(dataset.get("NumberOfFrames") or 1)) > 1:
        raise BadInput(f"The DICOM file has {frames} frames. Send one.", "wrong_shape")
    check_size(dataset.Rows * dataset.Columns)
    return dataset


def _unsupported(syntax: str) -> BadInput:
    return BadInput(
        f"The DICOM file is compressed ({syntax}). Send it uncompressed.", "unsupported_encoding"
    )


def _render(dataset: "Dataset") -> Array:
    from pydicom.pixels.processing import apply_color_lut
    from pydicom.pixels.utils import pixel_array

    stored = pixel_array(dataset)
    photometric = dataset.PhotometricInterpretation
    if photometric == "PALETTE COLOR":
        return apply_color_lut(stored, dataset)
    bits = int(dataset.BitsStored)
    if stored.ndim == 3:
        return stored if bits == 8 else (stored / (2**bits - 1)).astype(np.float32)

    lowest = -(2 ** (bits - 1)) if dataset.PixelRepresentation else 0
    ends = np.array([lowest, lowest + 2**bits - 1])
    shown = _window(dataset, *_rescale(dataset, stored, ends))
    return (1 - shown if photometric == "MONOCHROME1" else shown).astype(np.float32)


def _rescale(dataset: "Dataset", stored: Array, ends: Array) -> tuple[Array, Array]:
    """Values in the modality's units, and the least and most that they could be."""
    if dataset.get("ModalityLUTSequence"):
        values, top = _look_up(dataset.ModalityLUTSequence[0], stored)
        return values, np.array([0, top])
    tags = _functional_group(dataset, "PixelValueTransformationSequence")
    slope, intercept = _first(tags, "RescaleSlope") or 1, _first(tags, "RescaleIntercept") or 0
    return stored * float(slope) + intercept, np.sort(ends * float(slope) + intercept)


def _window(dataset: "Dataset", values: Array, ends: Array) -> Array:
    tags = _functional_group(dataset, "FrameVOILUTSequence")
    centre, width = _first(tags, "WindowCenter"), _first(tags, "WindowWidth")
    if centre is None or not width or width < 0:
        if tags.get("VOILUTSequence"):
            shown, top = _look_up(tags.VOILUTSequence[0], values)
            return shown / top
        return np.asarray((values - ends[0]) / (ends[1] - ends[0]))
    function = tags.get("VOILUTFunction")
    if function == "SIGMOID":
        return np.asarray((1 + np.tanh(2 * (values - centre) / width)) / 2)
    if function != "LINEAR_EXACT":
        centre, width = centre - 0.5, max(width - 1, 1e-9)
    return np.asarray(np.clip((values - centre) / width + 0.5, 0, 1))


def _look_up(item: "Dataset", values: Array) -> tuple[Array, int]:
    _, first, bits = item.LUTDescriptor
    data = item.LUTData
    order = "<u2" if item.original_encoding[1] else ">u2"
    table = np.frombuffer(data, order) if isinstance(data, bytes) else np.array(data)
    return table.take(values.astype(np.int64) - first, mode="clip"), 2**bits - 1


def _functional_group(dataset: "Dataset", keyword: str) -> "Dataset":
    """Enhanced images keep in sequences what classic ones keep at the top."""
    for groups in ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"):
        if dataset.get(groups) and (items := dataset[groups][0].get(keyword)):
            group: Dataset = items[0]
            return group
    return dataset


def _first(tags: "Dataset", keyword: str) -> Any:
    if keyword not in tags or tags[keyword].is_empty:
        return None
    element = tags[keyword]
    return float(element.value[0] if element.VM > 1 else element.value)
