"""Results for real scanners' images."""

import io

import highdicom
import numpy as np
import pytest
from msgspec import json
from pydicom import dcmread

from tests.hospital.studies import check_valid, says
from tests.support import real_data
from triagate import inputs
from triagate.cases import ModelId
from triagate.delivery.standing import Standing
from triagate.hospital import sources
from triagate.hospital.report import Edition, report
from triagate.hospital.segmentation import segmentation
from triagate.inputs.dicom.file import read_header
from triagate.serving.archive import zip_series
from triagate.spec import InputSpec


def saved(document):
    document.save_as(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("pattern", ["ct_series/*.dcm", "dicom/RG1_J2KI.dcm", "dicom/JPEG-LL.dcm"])
def test_results_are_valid_and_the_same_on_every_try(pattern, tmp_path):
    folder, name = pattern.split("/")
    files = [path.read_bytes() for path in sorted(real_data(folder).glob(name))]
    headers = list(map(read_header, files))
    source = json.decode(sources._extract(headers, geometry=True), type=sources.Source)
    mask = np.eye(headers[0].Rows, headers[0].Columns, dtype=np.uint8)
    if len(files) > 1:  # bone, in a series with a tilted gantry
        spec = InputSpec(kind="volume", size=[8, 8, 8], window={"low": 0, "high": 1})
        mask = (inputs.decode(zip_series(files), spec).values > 300).astype(np.uint8)
    np.save(mask_file := io.BytesIO(), mask)
    standing = Standing("accepted", 1.8e9, [("Größe\\x", "ä" * 70), ("Value", 1 / 3)])
    about = source, ModelId("model", "0123"), standing, Edition("c" * 32, 1)

    def make():
        return report(*about, None), segmentation(*about, ["no", "bone"], mask_file.getvalue())

    text, drawn = make()
    assert list(map(saved, make())) == [saved(text), saved(drawn)]
    assert (says(text)["Größe/x"], says(text)["Value"]) == ("ä" * 32, pytest.approx(1 / 3))
    for document in (text, drawn):
        check_valid(document, tmp_path)
        assert document.StudyInstanceUID == headers[0].StudyInstanceUID
    for file in files if len(files) > 1 else ():
        image = dcmread(io.BytesIO(file))
        (found,) = highdicom.seg.Segmentation.from_dataset(drawn).get_pixels_by_source_instance(
            [image.SOPInstanceUID], combine_segments=True
        )
        assert np.array_equal(found, image.pixel_array > 300)
