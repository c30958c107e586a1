"""From a file to a tensor with Pillow and pydicom, by every short cut that they offer."""

import io

import numpy as np
from PIL import Image


def tensor(content, side, channels):
    """Channels x side x side, in -1..1."""
    mode = "L" if channels == 1 else "RGB"
    picture = windowed(content) if content[128:132] == b"DICM" else Image.open(io.BytesIO(content))
    if picture.size != (side, side):
        # A JPEG is decoded at down to an eighth of its size, and the rest is first binned.
        _, box = picture.draft(mode, (2 * side, 2 * side)) or (mode, None)
        picture = picture if picture.mode == mode else picture.convert(mode)
        picture = picture.resize((side, side), Image.Resampling.BILINEAR, box, reducing_gap=3)
    pixels = np.asarray(picture, dtype=np.float32).reshape(side, side, channels)
    return pixels.transpose(2, 0, 1) / 127.5 - 1


def windowed(content):
    """Unsigned grey DICOM, through a table of its window, which is faster than pydicom's own."""
    import pydicom

    dataset = pydicom.dcmread(io.BytesIO(content))
    values = np.arange(2**dataset.BitsStored, dtype=np.float32)
    values = values * dataset.get("RescaleSlope", 1) + dataset.get("RescaleIntercept", 0)
    shown = ((values - dataset.WindowCenter + 0.5) / (dataset.WindowWidth - 1) + 0.5).clip(0, 1)
    if dataset.PhotometricInterpretation == "MONOCHROME1":
        shown = 1 - shown
    table = np.rint(255 * shown).astype(np.uint8)
    return Image.fromarray(table.take(dataset.pixel_array, mode="clip"))
