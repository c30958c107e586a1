"""The files that are posted."""

import io

import numpy as np
import pydicom
from PIL import Image

_MOST_ENLARGED = 1024
_AS_DICOM = 4  # of the largest X-rays


def blood_cells(data, side):
    """The test split as PNG, enlarged to the model's size."""
    images = np.load(data / "blood.npz")["test_images"]
    for image in images if side == images.shape[1] else images[:_MOST_ENLARGED]:
        picture = Image.fromarray(image).resize((side, side), Image.Resampling.BILINEAR)
        picture.save(file := io.BytesIO(), "PNG")
        yield file.getvalue()


def radiographs(data, _side):
    """Every full-size X-ray, and six of 2 to 4 megapixels as DICOM, one of them JPEG 2000."""
    files = [path.read_bytes() for path in sorted((data / "xray_full_size").iterdir())]
    compressed = (data / "dicom" / "RG1_J2KI.dcm").read_bytes()
    dataset = pydicom.dcmread(io.BytesIO(compressed))
    dataset.decompress()
    instances = [compressed, _written(dataset)]
    pictures = sorted((Image.open(io.BytesIO(file)) for file in files), key=lambda p: -p.width)
    for picture in pictures[:_AS_DICOM]:
        dataset.set_pixel_data(np.asarray(picture).astype(np.uint16) << 4, "MONOCHROME2", 12)
        dataset.WindowCenter, dataset.WindowWidth = 2048, 4096
        instances.append(_written(dataset))
    files += instances
    return [files[place] for place in np.random.default_rng(0).permutation(len(files))]


def _written(dataset):
    dataset.save_as(file := io.BytesIO())
    return file.getvalue()
