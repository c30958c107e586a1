"""Making a bundle's probe files: synthetic, and in the formats whose decoders could drift."""

import io
import json
import math
from typing import Any

import imagecodecs
import numpy as np
from PIL import Image

from triagate.arrays import Array
from triagate.inputs import nifti
from triagate.runtime.noise import normal, uniform
from triagate.spec import InputSpec

_SIDES = (11, 45, 57)  # unlike any model's size, so that the resize is probed too
_FINER = 0.9  # than the model's spacing, for the same reason
_BITS = 12


def probe_files(spec: InputSpec) -> list[bytes]:
    """Their tensors all have the shape that the model takes."""
    if spec.kind == "table":
        rows = normal("probe", 2 * len(spec.columns)).reshape(2, -1) * spec.std + spec.mean
        return [json.dumps(row).encode() for row in rows.tolist()]
    if spec.kind == "volume":
        return [_volume(spec)]
    pixels = _pattern(spec, 2, 3)
    files = [_dicom(pixels[..., 0], spec, compressed) for compressed in (False, True)]
    if spec.window or spec.spacing:  # which a picture cannot serve
        return files
    return [_raster(pixels, "PNG"), _raster(pixels, "JPEG"), *files]


def _pattern(spec: InputSpec, dimensions: int, channels: int) -> Array:
    """As uint8, and no larger than a tile."""
    shape = [
        min(pair)
        for pair in zip(_SIDES[-dimensions:], spec.tile or _SIDES[-dimensions:], strict=True)
    ]
    waves = np.sin(np.arange(shape[-2]) / 5)[:, None] * np.cos(np.arange(shape[-1]) / 7)
    grain = uniform("probe", math.prod(shape) * channels).reshape(*shape, channels)
    return np.asarray((100 + 90 * waves[..., None] + 60 * grain).astype(np.uint8))


def _volume(spec: InputSpec) -> bytes:
    values = _pattern(spec, 3, spec.channels)
    if window := spec.window:
        values = window.low + values / 255 * (window.high - window.low)
        values[0, 0, 0] = -1  # or a window within 0..1 would pass for a picture
    # With no affine it keeps its axes, so it stays within a tile.
    spacing = tuple(_FINER * side for side in spec.spacing or (1, 1, 1))
    return nifti.compress(nifti.encode(values, None, spacing))


def _raster(pixels: Array, kind: str) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind)
    return file.getvalue()


def _dicom(pixels: Array, spec: InputSpec, compressed: bool) -> bytes:
    from pydicom import Dataset, encaps, uid

    dataset: Any = Dataset()
    dataset.SOPClassUID, dataset.SOPInstanceUID = uid.SecondaryCaptureImageStorage, "2.25.1"
    deep = pixels.astype(np.uint16) * 16
    dataset.set_pixel_data(deep, "MONOCHROME1", _BITS, generate_instance_uid=False)
    dataset.WindowCenter, dataset.WindowWidth = 2000, 3000
    if window := spec.window:
        dataset.RescaleIntercept = f"{window.low:.6g}"
        dataset.RescaleSlope = f"{(window.high - window.low) / 2**_BITS:.6g}"
    if spec.spacing:
        dataset.PixelSpacing = [f"{_FINER * side:.6g}" for side in spec.spacing]
    if compressed:
        frame = imagecodecs.jpeg2k_encode(deep, 50, codecformat="J2K", bitspersample=_BITS)
        dataset.PixelData = encaps.encapsulate([bytes(frame)])
        dataset.file_meta.TransferSyntaxUID = uid.JPEG2000
    dataset.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()
