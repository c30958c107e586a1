import io
import subprocess
import tracemalloc
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import encaps, uid

from tests.inputs.samples import (
    COLOUR,
    GREY,
    HALF_A_LEVEL,
    edited,
    image_spec,
    item,
    prepared,
    shown,
    with_frames,
)
from tests.support import dicom, need, real_data
from triagate import inputs
from triagate.errors import BadInput, TooLarge

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

DEEP = np.random.default_rng(3).integers(4096, size=(40, 48), dtype=np.uint16)
SIGNED = DEEP.astype(np.int16) - 2048
SOURCES = {
    "8-bit": dicom(GREY),
    "12-bit": dicom(DEEP, bits=12),
    "signed": dicom(SIGNED, bits=12),
    "16-bit signed": dicom(SIGNED * 16),
    "colour": dicom(COLOUR, "RGB"),
    "frames": dicom(np.array([DEEP, DEEP[::-1]]), bits=12),
}
PYDICOM_FILES = Path(pydicom.__file__).parent / "data" / "test_files"


def dcmtk(folder, content, program, *options):
    (folder / "in").write_bytes(content)
    subprocess.run([need(program), *options, folder / "in", folder / "out"], check=True)
    return (folder / "out").read_bytes()


def rendered(folder, content, *options):
    program = "dcml2pnm" if b"1.2.840.10008.1.2.4.8" in content[:512] else "dcmj2pnm"
    picture = imagecodecs.png_decode(dcmtk(folder, content, program, "-O", "+on2", *options))
    return picture / np.iinfo(picture.dtype).max


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    "command",
    [
        "dcmconv +ti",
        "dcmconv +tb",
        "dcmconv +td",
        "dcmconv -F +te",
        "dcmconv -F +tb",
        "dcmcrle",
        "dcmcjpeg +e1",
        "dcmcjpeg +el +sv 4 +fs 1",
        "dcmcjpls",
        "dcmcjpls +in",
    ],
)
def test_every_lossless_encoding_by_dcmtk_gives_the_same_values(tmp_path, command, source):
    encoded = dcmtk(tmp_path, SOURCES[source], *command.split())
    assert np.array_equal(shown(encoded), shown(SOURCES[source]))


@pytest.mark.parametrize(
    ("source", "options"),
    [("8-bit", "+eb"), ("12-bit", "+ee +bt"), ("colour", "+eb"), ("colour", "+eb +cr")],
)
def test_lossy_jpeg_agrees_with_dcmtk(tmp_path, source, options):
    encoded = dcmtk(tmp_path, SOURCES[source], "dcmcjpeg", *options.split())
    assert shown(encoded) == pytest.approx(rendered(tmp_path, encoded), abs=2.1 / 255)


@pytest.mark.parametrize(("source", "pixels"), [("12-bit", DEEP), ("signed", SIGNED)])
def test_jpeg_2000_and_htj2k_are_lossless(source, pixels):
    frames = {
        uid.JPEG2000Lossless: imagecodecs.jpeg2k_encode(pixels, 0, bitspersample=12),
        uid.HTJ2KLossless: imagecodecs.htj2k_encode(pixels, reversible=True),
    }
    for syntax, frame in frames.items():
        encoded = with_frames(SOURCES[source], syntax, [frame])
        assert np.array_equal(shown(encoded), shown(SOURCES[source]))


def test_every_real_file_decodes_and_grey_agrees_with_dcmtk(tmp_path):
    files, compared = sorted(real_data("dicom").glob("*.dcm")), 0
    for file in files:
        content, tags = file.read_bytes(), pydicom.dcmread(file, force=True)
        values = shown(content)
        assert 0 <= values.min() < values.max() <= 1, file.name
        # dcmtk has no JPEG 2000 codec, and reads no floats and no functional groups.
        if "2000" in tags.file_meta.TransferSyntaxUID.name or "BitsStored" not in tags:
            continue
        if file.stem == "JLSL_08_07_0_1F":  # dcmtk cannot decode it, so pydicom does
            content = edited(content, lambda dataset: dataset.decompress())
        if tags.SamplesPerPixel == 1 and "SharedFunctionalGroupsSequence" not in tags:
            window = "+Wi" if "WindowCenter" in tags else "+Wl" if "VOILUTSequence" in tags else ""
            expected = rendered(tmp_path, content, *([window, "1"] if window else []))
            first = values[0] if tags.get("NumberOfFrames", 1) > 1 else values
            assert np.abs(first - expected).max() < max(0.001, 2**-tags.BitsStored), file.name
            compared += 1
    assert (len(files), compared) == (44, 14)


@pytest.mark.parametrize("name", ["RG1_J2KI", "MR2_J2KI", "693_J2KR"])
def test_real_jpeg_2000_agrees_with_dcmtk_once_pillow_has_decompressed_it(tmp_path, name):
    content = real_data(f"dicom/{name}.dcm").read_bytes()
    plain = edited(content, lambda dataset: dataset.decompress(decoding_plugin="pillow"))
    assert np.abs(shown(content) - rendered(tmp_path, plain, "+Wi", "1")).max() < 0.001


@pytest.mark.parametrize(
    "names",
    [
        "693_UNCR 693_J2KR",
        "JLSL_RGB_ILV0 JLSL_RGB_ILV1",
        "OBXXXX1A OBXXXX1A_rle",
        "SC_rgb SC_rgb_expb SC_rgb_16bit",
        "SC_rgb_2frame SC_rgb_expb_2frame SC_rgb_16bit_2frame SC_rgb_expb_16bit_2frame",
        "emri_small emri_small_RLE emri_small_jpeg_2k_lossless",
    ],
)
def test_real_lossless_twins_are_identical(names):
    first, *others = (real_data(f"dicom/{name}.dcm").read_bytes() for name in names.split())
    spec = image_spec(size=[64, 64], channels=3)
    for other in others:
        assert np.array_equal(shown(first), shown(other))
        if not inputs.decode(first, None).stacked:
            # Equal but for float rounding, where one has 8 bits and the other 16.
            tensors = [prepared(content, spec).tensor for content in (first, other)]
            assert np.abs(np.subtract(*tensors)).max() <= (1e-6 if "16bit" in names else 0)


def test_pydicoms_own_twins_are_identical():
    twins = list(PYDICOM_FILES.glob("MR_small*.dcm"))
    assert len(twins) > 6
    assert len({prepared(file.read_bytes(), image_spec()).tensor.tobytes() for file in twins}) == 1


def test_real_htj2k_agrees_with_openjph():
    for name in ("HTJ2KLossless_08_RGB", "HTJ2K_08_RGB"):
        file = real_data(f"dicom/{name}.dcm")
        frame = encaps.get_frame(pydicom.dcmread(file).PixelData, 0, number_of_frames=1)
        expected = imagecodecs.htj2k_decode(frame, planar=False)
        # OpenJPH lets a lossy 256 wrap round to 0.
        assert np.isin(inputs.decode(file.read_bytes(), None).values - expected, [255, 0, 1]).all()


def test_a_modality_lut_wins_over_a_slope():
    table = item(LUTDescriptor=[3, 10, 16])
    table[0].add_new("LUTData", "US", [0, 13107, 65535])
    stored = np.array([[0, 10, 11, 12, 99]], np.uint8)
    content = dicom(stored, ModalityLUTSequence=table, RescaleSlope=-3, RescaleIntercept=5)
    assert shown(content)[0] == pytest.approx([0, 0, 0.2, 1, 1])


def test_signedness_and_bits_stored_are_honoured():
    assert shown(dicom(np.array([[0, 52428]], np.uint16)))[0] == pytest.approx([0, 0.8])
    for source in ("12-bit", "signed"):
        dirty = (DEEP if source == "12-bit" else SIGNED.view(np.uint16)) & 0x0FFF | 0xA000
        content = edited(SOURCES[source], PixelData=dirty.tobytes())
        assert np.array_equal(shown(content), shown(SOURCES[source]))


def test_each_enhanced_frame_is_rescaled_and_windowed_by_its_groups():
    def rescale(slope):
        tags = item(RescaleSlope=slope, RescaleIntercept=-100)
        return item(PixelValueTransformationSequence=tags)[0]

    window = item(WindowCenter=0, WindowWidth=200, VOILUTFunction="LINEAR_EXACT")
    content = dicom(
        np.array([[[0, 50, 100]]] * 2, np.uint16),
        SharedFunctionalGroupsSequence=item(FrameVOILUTSequence=window),
        PerFrameFunctionalGroupsSequence=[rescale(1), rescale(2)],
    )
    assert shown(content).ravel() == pytest.approx([0, 0.25, 0.5, 0, 0.5, 1], abs=HALF_A_LEVEL)


def test_real_enhanced_ct_agrees_with_highdicom():
    import highdicom

    file = real_data("dicom/eCT_Supplemental.dcm")
    expected = highdicom.imread(file).get_frames(
        apply_real_world_transform=False, apply_voi_transform=True
    )
    assert np.abs(shown(file.read_bytes()) - expected).max() < HALF_A_LEVEL


def test_a_map_of_fractions_keeps_its_greys():
    file = real_data("dicom/parametric_map_float.dcm")
    assert shown(file.read_bytes()) == pytest.approx(pydicom.dcmread(file).pixel_array, abs=1e-6)


def test_too_many_frames_are_refused_from_the_header():
    with pytest.raises(TooLarge, match="20,000"):
        shown(edited(dicom(GREY[:1, :2]), NumberOfFrames=10**8))


def test_a_palette_is_applied_and_ybr_is_converted_once():
    def add_palette(dataset):
        for colour, values in {"Red": [0, 65535], "Green": [0, 0], "Blue": [65535, 0]}.items():
            dataset.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [2, 0, 16])
            data = np.array(values, "<u2").tobytes()
            dataset.add_new(f"{colour}PaletteColorLookupTableData", "OW", data)

    indexed = edited(dicom(np.array([[0, 1]], np.uint8), "PALETTE COLOR"), add_palette)
    assert shown(indexed).tolist() == [[[0, 0, 1], [1, 0, 0]]]
    red = dicom(np.array([[[76, 85, 255]] * 2], np.uint8), "YBR_FULL")
    assert shown(red)[0, 0] == pytest.approx([1, 0, 0], abs=0.005)


def test_three_grey_frames_are_not_one_colour_frame():
    cube = COLOUR[:3, :3]
    frames, colour = inputs.decode(dicom(cube), None), inputs.decode(dicom(cube, "RGB"), None)
    assert (frames.stacked, colour.stacked) == (True, False)
    with pytest.raises(BadInput, match="takes one image, and the DICOM input has 3 frames"):
        prepared(dicom(cube), image_spec(channels=3))


@pytest.mark.parametrize(
    ("syntax", "frame"),
    [
        (uid.JPEG2000Lossless, imagecodecs.jpeg2k_encode(DEEP, 0, codecformat="J2K")),
        (uid.HTJ2KLossless, imagecodecs.htj2k_encode(DEEP)),
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode(DEEP)),
        (uid.JPEGExtended12Bit, imagecodecs.jpeg_encode(DEEP, bitspersample=12)),
    ],
    ids=["JPEG 2000", "HTJ2K", "JPEG-LS", "JPEG"],
)
def test_a_frame_that_is_cut_short_or_of_another_size_is_refused(syntax, frame):
    source = SOURCES["12-bit"]
    assert shown(with_frames(source, syntax, [frame])).shape == DEEP.shape
    endings = [b"", b"\0" * 64] + [b"\xff\xd9"] * ("2000" in syntax.name)
    for ending in endings:
        for length in range(20, len(frame) - 80, 97):
            with pytest.raises(BadInput, match="cut short"):
                shown(with_frames(source, syntax, [frame[:length] + ending]))
    with pytest.raises(BadInput, match="not of the size that its tags say"):
        shown(edited(with_frames(source, syntax, [frame]), Rows=48, Columns=40))
    for count in (1, 3):
        with pytest.raises(BadInput):
            shown(edited(with_frames(source, syntax, [frame] * 2), NumberOfFrames=count))


def test_short_rle_is_refused():
    content = edited(SOURCES["12-bit"], lambda dataset: dataset.compress(uid.RLELossless))
    frame = encaps.get_frame(pydicom.dcmread(io.BytesIO(content)).PixelData, 0)
    with pytest.raises(BadInput, match="cut short"):
        shown(with_frames(content, uid.RLELossless, [frame[:-200]]))


def test_video_is_refused_by_name():
    with pytest.raises(BadInput, match="MPEG"):
        shown(with_frames(SOURCES["8-bit"], uid.MPEG4HP41, [b"\0\0"]))


def test_deflated_dicom_is_measured_before_it_is_inflated(monkeypatch):
    def deflate(dataset):
        dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian

    content = edited(SOURCES["8-bit"], deflate)
    meta = content[: 144 + int.from_bytes(content[140:144], "little")]
    bomb = meta + zlib.compress(bytes(2**27), 1, -zlib.MAX_WBITS)
    monkeypatch.setattr("triagate.inputs.decoded.MAX_DECODED_BYTES", 2**26)
    tracemalloc.start()
    with pytest.raises(TooLarge):
        shown(bomb)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**25
