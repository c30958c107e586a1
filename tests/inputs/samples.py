"""Small synthetic files of each format, written by other libraries than the one that reads them."""

import gzip
import io
import zipfile

import nibabel
import numpy as np
import pydicom
import tifffile
from pydicom import encaps

from tests.support import dicom
from triagate import inputs
from triagate.inputs.decoded import white
from triagate.spec import InputSpec

GREY = np.random.default_rng(0).integers(256, size=(20, 30), dtype=np.uint8)
COLOUR = np.random.default_rng(1).integers(256, size=(20, 30, 3), dtype=np.uint8)
HOUNSFIELD = np.random.default_rng(2).integers(-1000, 1000, size=(5, 8, 6), dtype=np.int16)
HALF_A_LEVEL = 8e-6  # of the 16 bits in which a DICOM file's window is shown


def image_spec(**keys):
    return InputSpec(**{"kind": "image", "size": [8, 8]} | keys)


def volume_spec(**keys):
    plain = {} if "size" in keys else {"tile": [1, 1, 1]}
    plain |= {} if {"window", "percentiles"} & set(keys) else {"intensity": "raw"}
    return InputSpec(kind="volume", **plain | keys)


def prepared(content, spec):
    return inputs.prepare(inputs.decode(content, spec), spec)


def shown(content):
    values = inputs.decode(content, None).values
    return values / white(values)


def edited(content, change=None, **tags):
    dataset = pydicom.dcmread(io.BytesIO(content))
    dataset.update(tags)
    if change:
        change(dataset)
    dataset.save_as(file := io.BytesIO())
    return file.getvalue()


def with_frames(content, syntax, frames):
    def change(dataset):
        dataset.file_meta.TransferSyntaxUID = syntax
        dataset.PixelData = encaps.encapsulate(frames)

    return edited(content, change)


def item(**tags):
    dataset = pydicom.Dataset()
    dataset.update(tags)
    return [dataset]


def ct_slices(values=HOUNSFIELD, series="2.25.7", **tags):
    """Axial, from the feet up, 3 mm apart, with rows 2 mm and columns 0.5 mm apart."""
    return [
        dicom(
            (plane + 1024).astype(np.uint16),
            **{
                "Modality": "CT",
                "SeriesInstanceUID": series,
                "ImagePositionPatient": [10, 20, 30 + 3 * place],
                "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
                "PixelSpacing": [2, 0.5],
                "RescaleIntercept": -1024,
                "RescaleSlope": 1,
            }
            | tags,
        )
        for place, plane in enumerate(values)
    ]


def zipped(files, method=zipfile.ZIP_DEFLATED):
    named = files if isinstance(files, dict) else {f"s/{n}": f for n, f in enumerate(files)}
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        for name, content in named.items():
            archive.writestr(name, content)
    return file.getvalue()


def nii(values, affine=None, kind=nibabel.Nifti1Image, **header):
    volume = kind(values, np.eye(4) if affine is None else affine, dtype=values.dtype)
    for key, value in header.items():
        volume.header[key] = value
    return gzip.compress(volume.to_bytes())


def read_nii(content):
    return nibabel.Nifti1Image.from_bytes(gzip.decompress(content))


def npy(values):
    np.save(file := io.BytesIO(), values)
    return file.getvalue()


def tiff(values, **options):
    tifffile.imwrite(file := io.BytesIO(), values, **options)
    return file.getvalue()
