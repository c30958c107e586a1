"""Making a bundle's probe files: synthetic, and one of each format that it will serve."""

import io
import json

import numpy as np
from PIL import Image

from triagate.arrays import Array
from triagate.inputs import nifti
from triagate.runtime.noise import normal, uniform
from triagate.spec import InputSpec

_HEIGHT, _WIDTH = 45, 57  # unlike any model's size, so that the resize is probed too


def probe_files(spec: InputSpec) -> list[bytes]:
    if spec.kind == "table":
        rows = normal("probe", 2 * len(spec.columns)).reshape(2, -1) * spec.std + spec.mean
        return [json.dumps(row).encode() for row in rows.tolist()]
    if spec.kind == "volume":
        return [_volume(spec)]
    waves = np.sin(np.arange(_HEIGHT) / 5)[:, None] * np.cos(np.arange(_WIDTH) / 7)
    grain = uniform("probe", _HEIGHT * _WIDTH * 3).reshape(_HEIGHT, _WIDTH, 3)
    pixels = (100 + 90 * waves[..., None] + 60 * grain).astype(np.uint8)
    if spec.tile:
        pixels = pixels[: spec.tile[0], : spec.tile[1]]
    return [_raster(pixels, "PNG"), _raster(pixels, "JPEG"), _dicom(pixels[..., 0])]


def _volume(spec: InputSpec) -> bytes:
    shape = (*[min(13, *spec.shape[1:])] * 3, spec.channels)
    values = uniform("probe", int(np.prod(shape))).reshape(shape)
    if spec.window:
        values = spec.window.low + values * (spec.window.high - spec.window.low)
    return nifti.encode(values, np.diag([*[min(spec.spacing, default=1)] * 3, 1]), None)


def _raster(pixels: Array, kind: str) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind)
    return file.getvalue()


def _dicom(pixels: Array) -> bytes:
    from pydicom import Dataset, uid

    dataset, file = Dataset(), io.BytesIO()
    dataset.SOPClassUID, dataset.SOPInstanceUID = uid.SecondaryCaptureImageStorage, "2.25.1"
    deep = pixels.astype(np.uint16) * 16
    dataset.set_pixel_data(deep, "MONOCHROME1", 12, generate_instance_uid=False)
    dataset.WindowCenter, dataset.WindowWidth = 2000, 3000
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()
