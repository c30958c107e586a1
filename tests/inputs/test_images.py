import base64
import io
import json
import struct
import zlib
from contextlib import suppress

import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from tests.inputs.samples import COLOUR, GREY, HALF_A_LEVEL, npy, shown, tiff, zipped
from tests.support import dicom, encode, real_data
from triagate import inputs
from triagate.errors import BadInput
from triagate.spec import InputSpec

SPEC = InputSpec(kind="image", size=[8, 8], channels=3)


def tensor(content):
    return inputs.prepare(inputs.decode(content, SPEC), SPEC).tensor


def without_preamble(content):
    dataset = pydicom.dcmread(io.BytesIO(content))
    del dataset.file_meta
    dataset.preamble = None
    pydicom.dcmwrite(file := io.BytesIO(), dataset, implicit_vr=True, force_encoding=False)
    return file.getvalue()


TWINS = {
    "16-bit": lambda: encode(GREY.astype(np.uint16) * 257),
    **{
        mode: lambda mode=mode: encode(Image.fromarray(GREY).convert(mode))
        for mode in ("RGB", "RGBA", "LA", "P")
    },
    "DICOM": lambda: dicom(GREY),
    "16-bit DICOM": lambda: dicom(GREY.astype(np.uint16) * 257),
    "signed DICOM": lambda: dicom((GREY.astype(int) * 257 - 32768).astype(np.int16)),
    "MONOCHROME1": lambda: dicom(255 - GREY, "MONOCHROME1"),
    "negative slope": lambda: dicom(255 - GREY, RescaleSlope=-2, RescaleIntercept=7),
    "no preamble": lambda: without_preamble(dicom(GREY)),
    "TIFF": lambda: encode(GREY, "TIFF"),
    "palette TIFF": lambda: encode(Image.fromarray(GREY).convert("P"), "TIFF"),
    "big-endian TIFF": lambda: tiff(GREY.astype(np.uint16) * 257, byteorder=">"),
    "TIFF with white low": lambda: tiff(255 - GREY, photometric="miniswhite"),
    "turned TIFF": lambda: tiff(np.rot90(GREY), extratags=[(274, "H", 1, 6)]),
    "npy": lambda: npy(np.asfortranarray(GREY / 255)),
    "zip": lambda: zipped([dicom(GREY)]),
    "JSON": lambda: json.dumps({"image": base64.b64encode(encode(GREY)).decode()}).encode(),
}


@pytest.mark.parametrize("twin", TWINS)
def test_lossless_twins_give_one_tensor(twin):
    assert tensor(TWINS[twin]()) == pytest.approx(tensor(encode(GREY)), abs=1e-6)


def test_colour_dicom_is_its_png_twin():
    assert np.array_equal(tensor(dicom(COLOUR, "RGB")), tensor(encode(COLOUR)))


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_agrees_with_pillow(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = encode(COLOUR, kind, exif=exif)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(content))))
    assert np.array_equal(inputs.decode(content, SPEC).values, expected)


def test_cmyk_is_close_to_its_rgb_twin():
    content = encode(Image.fromarray(COLOUR).convert("CMYK"), "JPEG", quality=100, subsampling=0)
    assert shown(content) == pytest.approx(COLOUR / 255, abs=0.02)


def test_dicom_is_rescaled_then_windowed_then_inverted():
    stored = np.array([[0, 924, 1024, 1124, 4000]], dtype=np.uint16)
    tags = {"RescaleIntercept": -1024, "RescaleSlope": 1, "WindowCenter": 0.5, "WindowWidth": 401}
    expected = pytest.approx([0, 0.25, 0.5, 0.75, 1], abs=HALF_A_LEVEL)
    assert shown(dicom(stored, bits=12, **tags))[0] == expected
    assert shown(dicom(stored, "MONOCHROME1", 12, **tags))[0] == pytest.approx(
        [1, 0.75, 0.5, 0.25, 0], abs=HALF_A_LEVEL
    )


@pytest.mark.parametrize(
    "content",
    [
        encode(GREY),
        encode(COLOUR, "JPEG"),
        dicom(GREY, SOPInstanceUID="1.2.3"),
        tiff(GREY),
        npy(GREY),
    ],
    ids=["png", "jpeg", "dicom", "tiff", "npy"],
)
@given(data=st.data())
def test_damage_gives_an_image_or_a_named_error(content, data):
    place = data.draw(st.integers(0, len(content) - 1))
    with pytest.raises(BadInput):
        tensor(content[: min(place, len(content) - 40)])
    with suppress(BadInput):
        damaged = content[:place] + data.draw(st.binary(min_size=1, max_size=3)) + content[place:]
        assert tensor(damaged).shape == SPEC.shape


def test_a_huge_image_is_refused_from_its_header():
    header = b"IHDR" + struct.pack(">IIBBBBB", 60000, 60000, 8, 0, 0, 0, 0)
    content = encode(GREY)
    with pytest.raises(BadInput, match="3,600,000,000 pixels") as refusal:
        tensor(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    assert refusal.value.status == 413


def test_every_kind_of_png_agrees_with_pillow():
    files = sorted(real_data("pngsuite").glob("*.png"))
    assert len(files) > 100
    for file in files:
        picture = ImageOps.exif_transpose(Image.open(file))
        deep = picture.mode == "I;16"
        expected = np.asarray(picture) / 65535 if deep else np.array(picture.convert("RGBA")) / 255
        difference = np.atleast_3d(shown(file.read_bytes())) - np.atleast_3d(expected)[..., :3]
        assert np.abs(difference).max() <= 1 / 255, file.name


def test_a_deep_tiff_is_scaled_by_its_depth():
    ramp = np.arange(4096, dtype=np.uint16).reshape(64, 64)
    for content in (tiff(ramp), encode(ramp)):
        assert shown(content) == pytest.approx(ramp / 65535)
    assert shown(tiff(ramp, bitspersample=12)) == pytest.approx(ramp / 4095)


def test_colour_tiffs_and_arrays_are_their_png_twin():
    planes = np.moveaxis(COLOUR, -1, 0)
    twins = [
        encode(COLOUR, "TIFF", compression="tiff_lzw"),
        encode(Image.fromarray(COLOUR).convert("CMYK"), "TIFF"),
        tiff(planes, photometric="rgb", planarconfig="separate"),
        tiff(COLOUR.astype(np.uint16) * 257, tile=(16, 16), compression="zlib"),
        npy(planes),
    ]
    for twin in twins:
        assert tensor(twin) == pytest.approx(tensor(encode(COLOUR)), abs=1e-6)
    with pytest.raises(BadInput, match="several frames"):
        tensor(tiff(planes, photometric="minisblack"))


def test_a_tiff_whose_page_points_to_itself_is_refused():
    content = bytearray(tiff(GREY))
    struct.pack_into("<I", content, 10 + 12 * content[8], 8)
    with pytest.raises(BadInput, match="damaged"):
        tensor(bytes(content))


def test_full_size_radiographs_agree_with_pillow():
    files = sorted(real_data("xray_full_size").iterdir())
    assert len(files) == 40
    for file in files:
        values = inputs.decode(file.read_bytes(), SPEC).values
        assert (np.atleast_3d(values) == Image.open(file).convert("RGB")).all(), file.name


@pytest.mark.parametrize("picture", [GREY, COLOUR])
def test_an_arrays_extra_channel_is_dropped_only_if_it_says_nothing(picture):
    opaque = np.dstack([picture, np.full_like(GREY, 255)])
    assert np.array_equal(shown(npy(opaque)), picture / 255)
    with pytest.raises(BadInput, match="1 or 3 channels"):
        shown(npy(np.dstack([picture, GREY[::-1]])))
    assert np.array_equal(shown(encode(np.dstack([picture, GREY[::-1]]), "TIFF")), picture / 255)


def test_a_mask_drawn_in_transparency_is_not_read_as_empty():
    stroke = np.uint8(GREY > 200) * 255
    with pytest.raises(BadInput, match="transparency"):
        inputs.decode_mask(encode(np.dstack([np.zeros_like(COLOUR), stroke])))
    assert np.array_equal(inputs.decode_mask(encode(np.dstack([stroke] * 4))), GREY > 200)
