"""What is kept of an input: the same pixels, and nothing that names anyone."""

import io

import imagecodecs
import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from tests.inputs.samples import (
    COLOUR,
    GREY,
    ct_slices,
    image_spec,
    npy,
    prepared,
    volume_spec,
    zipped,
)
from tests.support import encode, real_data
from triagate import inputs
from triagate.inputs import kept
from triagate.inputs.decoded import without_spare_channels

NAME = b"Planted^Name"


def saved(pixels, kind, **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def tagged_png(pixels):
    notes = PngImagePlugin.PngInfo()
    notes.add_text("Patient", NAME.decode())
    notes.add(b"prIv", NAME, after_idat=True)
    return saved(pixels, "PNG", pnginfo=notes) + NAME


def segment(marker, body):
    return bytes([0xFF, marker, 0, len(body) + 2]) + body


def tagged_jpeg(pixels, **options):
    """With the name in a comment, a colour profile, a JFIF thumbnail and before the last scan."""
    content = saved(pixels, "JPEG", comment=NAME, icc_profile=NAME, **options)
    if content[6:10] == b"JFIF":
        content = content[:2] + segment(0xE0, content[6:18] + b"\2\2" + NAME) + content[20:]
    scan = content.rindex(b"\xff\xda")
    return content[:scan] + segment(0xED, NAME) + content[scan:]


COMPRESSED = {
    "grey PNG": tagged_png(GREY),
    "colour PNG": tagged_png(COLOUR),
    "16-bit PNG": tagged_png(GREY.astype(np.uint16) * 250),
    "grey JPEG": tagged_jpeg(GREY),
    "colour JPEG": tagged_jpeg(COLOUR),
    "progressive JPEG": tagged_jpeg(COLOUR, progressive=True),
    "JPEG with restarts": tagged_jpeg(COLOUR, restart_marker_blocks=1),
    "JPEG in RGB": tagged_jpeg(COLOUR, keep_rgb=True),
    "JPEG with another behind it": tagged_jpeg(GREY) + tagged_jpeg(COLOUR),
}
OTHERS = {
    "PNG with alpha": tagged_png(np.dstack([COLOUR, GREY])),
    "JPEG with a trailer": tagged_jpeg(COLOUR) + NAME,
    "JPEG with XMP": tagged_jpeg(COLOUR, xmp=NAME),
    "JPEG with a comment at its end": tagged_jpeg(GREY)[:-2] + segment(0xFE, NAME) + b"\xff\xd9",
}


@pytest.mark.parametrize("name", COMPRESSED | OTHERS)
def test_a_kept_picture_has_its_pixels_and_none_of_its_tags(name):
    content, spec = (COMPRESSED | OTHERS)[name], image_spec()
    stored = kept.keep(inputs.decode(content, spec))
    assert NAME in content
    assert NAME not in stored
    assert (stored[:3] == content[:3]) == (name in COMPRESSED)
    expected = np.asarray(Image.open(io.BytesIO(content)))
    expected = expected[..., :3] if expected.ndim == 3 else expected
    assert np.array_equal(kept.reopen(stored, spec).values, expected)
    assert np.array_equal(Image.open(io.BytesIO(kept.show(stored, spec)[0])), expected)


def test_an_image_from_a_file_for_each_channel_is_kept_whole():
    files = {f"case_000{n}.png": encode(COLOUR[..., n]) for n in range(3)}
    spec = image_spec(channels=3)
    stored = kept.keep(inputs.decode(zipped(files), spec))
    assert np.array_equal(kept.reopen(stored, spec).values, COLOUR)


@pytest.mark.parametrize(
    "content",
    [
        zipped(ct_slices(WindowCenter=40, WindowWidth=400)),
        npy(np.linspace(0, 65535, 240).astype(np.uint16).reshape(5, 8, 6)),
    ],
    ids=["series", "array"],
)
def test_a_kept_volume_that_runs_from_black_to_white_gives_the_same_tensor(content):
    spec = volume_spec(intensity="file")
    again, _ = kept.show(kept.keep(inputs.decode(content, spec)), spec)
    assert prepared(again, spec).tensor == pytest.approx(prepared(content, spec).tensor, abs=1e-6)


def test_every_kind_of_png_is_kept_with_the_pixels_that_libpng_reads():
    spec, files = image_spec(), sorted(real_data("pngsuite").glob("*.png"))
    assert len(files) > 100
    for file in files:
        decoded = inputs.decode(content := file.read_bytes(), spec)
        assert np.array_equal(kept.reopen(kept.keep(decoded), spec).values, decoded.values)
        if b"eXIf" not in content:
            expected = without_spare_channels(imagecodecs.png_decode(content))
            assert np.array_equal(decoded.values, expected), file.name
