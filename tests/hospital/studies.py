"""Synthetic studies, models that segment them, and ways to read what comes back."""

import io
import subprocess

import numpy as np
from onnx import helper
from pydicom import Dataset, dcmread, uid

from tests.support import dicom, need, write_model
from triagate.library import build

SHAPE = (6, 12, 16)
PATIENT = {
    "SpecificCharacterSet": "ISO_IR 100",
    "PatientName": "PLANTED^Jürgen",
    "PatientID": "PLANTED-1",
    "PatientSex": "M",
    "AccessionNumber": "PLANTED-2",
    "StudyID": "1",
    "StudyDate": "20240102",
    "StudyTime": "101500",
    "PatientAddress": "UNNEEDED",
}
_TOML = """
name = "{name}"
task = "segmentation"
classes = ["background", "dark", "bright"]
model = {{ files = ["m.onnx"], output = "logits" }}
input = {{ {input}, size = {size}, mean = [0.5] }}
uncertainty.method = "softmax"
data.held_out = true
policy = {{ max_error = 0.1, min_dice = 0.8, audit_rate = {audit_rate} }}
"""


def boxes(shape, seed):
    """A dark box and a bright one on grey, and their mask."""
    random, mask = np.random.default_rng(seed), np.zeros(shape, np.uint8)
    for number in (1, 2):
        box = [slice(start := random.integers(side // 2), start + side // 2) for side in shape]
        mask[(*box[:-1], slice(1, 7) if number == 1 else slice(9, 14))] = number
    return (np.array([128, 48, 208])[mask] + random.normal(0, 4, shape)).astype(np.uint8), mask


def build_segmenter(folder, name, shape, audit_rate=0):
    point = (1,) * len(shape)
    constants = {
        "first": np.ones((4, 1, *point), np.float32),
        "second": np.tile(np.float32([[0], [-10], [10]]), 4).reshape(3, 4, *point),
        "bias": np.float32([0, -6, -6]),
    }
    nodes = [
        helper.make_node("Conv", ["x", "first"], ["hidden"]),
        helper.make_node("Conv", ["hidden", "second", "bias"], ["y"]),
    ]
    write_model(folder / "m.onnx", nodes, constants, (1, *shape))
    kind = 'kind = "volume", orientation = "file"' if len(shape) == 3 else 'kind = "image"'
    text = _TOML.format(name=name, input=kind, size=list(shape), audit_rate=audit_rate)
    (folder / "model.toml").write_text(text)
    images, masks = zip(*(boxes(shape, seed) for seed in range(300)), strict=True)
    np.savez(folder / "data.npz", images=images, masks=masks)
    return build(folder / "model.toml", folder / "data.npz", folder / "bundle")


def image(pixels, study, modality="CR", **tags):
    usual = {"SOPClassUID": uid.ComputedRadiographyImageStorage, "SeriesInstanceUID": new_uid()}
    return dicom(pixels, StudyInstanceUID=study, Modality=modality, **PATIENT | usual | tags)


def series(volume, study):
    """A file for each slice, numbered against their order in space."""
    tags = {
        "SOPClassUID": uid.MRImageStorage,
        "SeriesInstanceUID": new_uid(),
        "FrameOfReferenceUID": new_uid(),
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
        "PixelSpacing": [0.5, 0.8],
        "SliceThickness": 2,
    }
    return [
        image(pixels, study, "MR", ImagePositionPatient=[0, 0, 2 * n], InstanceNumber=9 - n, **tags)
        for n, pixels in enumerate(volume)
    ]


def enhanced(volume, study, order):
    """One multi-frame file, whose frames are the slices in `order`."""

    def item(**tags):
        dataset = Dataset()
        dataset.update(tags)
        return dataset

    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
        PixelMeasuresSequence=[item(PixelSpacing=[0.5, 0.8], SliceThickness=2)],
    )
    frames = [item(PlanePositionSequence=[item(ImagePositionPatient=[0, 0, 2 * n])]) for n in order]
    return image(
        volume[order],
        study,
        "MR",
        SOPClassUID=uid.EnhancedMRImageStorage,
        FrameOfReferenceUID=new_uid(),
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=frames,
    )


def new_uid():
    return uid.generate_uid("2.25.424242.")


def instance_uid(file):
    return dcmread(io.BytesIO(file)).SOPInstanceUID


def says(report):
    """A report's statements, by name."""
    said = {}
    for element in report.iterall():
        for item in element.value if element.keyword == "ContentSequence" else ():
            name = item.ConceptNameCodeSequence[0].CodeMeaning
            if item.ValueType == "CODE":
                said[name] = item.ConceptCodeSequence[0].CodeMeaning
            elif item.ValueType == "NUM":
                said[name] = item.MeasuredValueSequence[0].NumericValue
            elif item.ValueType == "TEXT":
                said[name] = item.TextValue
    return said


def check_valid(document, folder):
    """By dicom3tools and, for a report, by dcmtk's parser too."""
    document.save_as(path := folder / "document.dcm")
    found = subprocess.run([need("dciodvfy"), path], capture_output=True, errors="replace").stderr
    assert ("ComprehensiveSR" if document.Modality == "SR" else "Segmentation") in found
    assert not [line for line in found.splitlines() if "Error" in line], found
    if document.Modality == "SR":
        subprocess.run([need("dsrdump"), path], capture_output=True, check=True)
    path.unlink()
