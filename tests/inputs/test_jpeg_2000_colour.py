"""JPEG 2000 frames on which the codec would act by itself."""

import struct

import imagecodecs
import numpy as np
import pytest
from pydicom import uid
from pydicom.pixels.processing import convert_color_space

from tests.inputs.samples import with_frames
from tests.support import dicom
from triagate import inputs
from triagate.errors import BadInput

ROWS, COLUMNS = np.mgrid[:64, :64]
RGB = np.dstack([40 + 2 * COLUMNS, 200 - 2 * ROWS, 60 + ROWS + COLUMNS]).astype(np.uint8)


@pytest.mark.parametrize("wrapping", ["J2K", "JP2"])
@pytest.mark.parametrize("subsampling", ["444", "422", "420"])
def test_ycbcr_is_converted_once(wrapping, subsampling):
    coded = convert_color_space(RGB, "RGB", "YBR_FULL")
    frame = imagecodecs.jpeg2k_encode(
        coded, 0, codecformat=wrapping, colorspace="SYCC", mct=False, subsampling=subsampling
    )
    decoded = inputs.decode(with_frames(dicom(coded, "YBR_FULL"), uid.JPEG2000, [frame]), None)
    np.testing.assert_allclose(decoded.values.astype(int), RGB, atol=4)


def test_a_frame_that_decodes_smaller_than_its_header_is_refused():
    frame = bytearray(imagecodecs.jpeg2k_encode(RGB[..., 0].copy(), 0, codecformat="J2K"))
    for place in (8, 24):  # the image's size, and the tile's
        struct.pack_into(">II", frame, place, 128, 128)
    frame[43:45] = 2, 2  # one sample in two, each way
    with pytest.raises(BadInput, match="not of the size"):
        inputs.decode(
            with_frames(dicom(np.zeros((128, 128), np.uint8)), uid.JPEG2000, [frame]), None
        )
