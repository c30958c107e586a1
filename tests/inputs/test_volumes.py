import gzip
import io
import zipfile

import nibabel
import numpy as np
import pydicom
import pytest

from tests.inputs.samples import (
    GREY,
    HALF_A_LEVEL,
    HOUNSFIELD,
    ct_slices,
    edited,
    image_spec,
    item,
    nii,
    npy,
    prepared,
    read_nii,
    tiff,
    volume_spec,
    zipped,
)
from tests.support import dicom, encode, real_data
from triagate import inputs
from triagate.errors import BadInput, TooLarge
from triagate.inputs import kept, series

SPEC = volume_spec()
SLICES = ct_slices()
# DICOM's columns run to the left and its rows to the back.
AS_RAS = HOUNSFIELD.transpose(2, 1, 0)[::-1, ::-1]


def enhanced(order):
    return dicom(
        HOUNSFIELD[order],
        SharedFunctionalGroupsSequence=item(
            PlaneOrientationSequence=item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0]),
            PixelMeasuresSequence=item(PixelSpacing=[2, 0.5]),
        ),
        PerFrameFunctionalGroupsSequence=[
            item(PlanePositionSequence=item(ImagePositionPatient=[10, 20, 30 + 3 * place]))[0]
            for place in order
        ],
    )


def export():
    localiser = ct_slices(series="2.25.8", ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])[0]
    report = edited(
        SLICES[0],
        lambda dataset: [dataset.pop(keyword) for keyword in ("PixelData", "Rows")],
        SOPClassUID=pydicom.uid.XRayRadiationDoseSRStorage,
    )
    clutter = {"DICOMDIR": b"\0", "__MACOSX/._0": b"\0", "README.TXT": b"A note", "s/": b""}
    return zipped(clutter | dict(zip("abcdefg", [localiser, report, *SLICES], strict=True)))


TWINS = {
    "series": lambda: zipped(SLICES),
    "shuffled, with one InstanceNumber": lambda: zipped(
        [edited(SLICES[place], InstanceNumber=1) for place in (3, 0, 4, 2, 1)]
    ),
    "a PACS export": export,
    "enhanced": lambda: enhanced([3, 0, 4, 2, 1]),
    "NIfTI": lambda: nii(AS_RAS),
    "plain NIfTI": lambda: gzip.decompress(nii(AS_RAS)),
    "NIfTI-2": lambda: nii(AS_RAS, kind=nibabel.Nifti2Image),
    "LPS NIfTI": lambda: nii(HOUNSFIELD.T, np.diag([-1, -1, 1, 1])),
    "rescaled NIfTI": lambda: nii(AS_RAS * 2 + 8, scl_slope=0.5, scl_inter=-4),
    "4-D NIfTI": lambda: nii(AS_RAS[..., None].astype(np.float64)),
    "zipped NIfTI": lambda: zipped([nii(AS_RAS)]),
    "npy": lambda: npy(AS_RAS.astype(">i2")),
    "TIFF": lambda: tiff(AS_RAS, photometric="minisblack"),
}


@pytest.mark.parametrize("twin", TWINS)
def test_every_form_of_a_volume_gives_one_tensor(twin):
    assert np.array_equal(prepared(TWINS[twin](), SPEC).tensor, AS_RAS[None])


def test_slices_are_ordered_for_results_as_they_are_for_the_model():
    datasets = [pydicom.dcmread(io.BytesIO(content)) for content in SLICES[::-1]]
    assert series.in_order(datasets) == datasets[::-1]
    frames = pydicom.dcmread(io.BytesIO(enhanced([3, 0, 4, 2, 1])))
    assert series.frame_order(frames) == [1, 4, 3, 0, 2]


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        (SLICES[2], "Two slices lie at one position"),
        (edited(SLICES[4], ImagePositionPatient=[10, 20, 45]), "3.00 to 6.00 mm apart"),
        (edited(SLICES[4], ImagePositionPatient=None), "lack their position"),
        (edited(SLICES[4], SeriesInstanceUID="2.25.9"), "2 series"),
        (edited(SLICES[4], ImageOrientationPatient=[0, 1, 0, 0, 0, 1]), "not parallel"),
        (edited(SLICES[4], PixelSpacing=[1, 1]), "differ in pixel spacing"),
        (edited(SLICES[4], PatientID="SECRET"), "differ in PatientID"),
        (SLICES[4][:-20], "cut short"),
        (SLICES[4][:400], "cut short"),
        (SLICES[4][:100], "not DICOM"),
        (b"", "not DICOM"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_series_in_doubt_is_refused(last, cause):
    with pytest.raises(BadInput, match=cause) as refusal:
        prepared(zipped([*SLICES[:4], last]), SPEC)
    assert "SECRET" not in str(refusal.value)


def test_each_slice_has_its_own_slope_and_all_share_one_window():
    slices = [
        edited(content, RescaleSlope=1 + place / 2, WindowCenter=100 * place, WindowWidth=2001)
        for place, content in enumerate(SLICES)
    ]
    expected = (HOUNSFIELD + 1024) * (1 + np.arange(5) / 2)[:, None, None] - 1024
    assert np.array_equal(inputs.decode(zipped(slices), SPEC).values, expected)
    windowed = inputs.decode(zipped(slices), volume_spec(intensity="file")).values / 65535
    assert windowed == pytest.approx(
        np.clip((expected - 199.5) / 2000 + 0.5, 0, 1), abs=HALF_A_LEVEL
    )


def test_a_real_tilted_series_lies_where_its_tags_say():
    files = sorted(real_data("ct_series").iterdir(), reverse=True)
    case = prepared(zipped([file.read_bytes() for file in files]), SPEC)
    values = case.grid.restore(case.tensor, [0])[0]
    volume = read_nii(case.grid.file(values)[0])
    for place, file in enumerate(sorted(real_data("ct_series").glob("*.dcm"))):
        tags = pydicom.dcmread(file)
        assert np.array_equal(volume.dataobj[place], tags.pixel_array + tags.RescaleIntercept)
        across, down = np.reshape(tags.ImageOrientationPatient, (2, 3)) * tags.PixelSpacing[0]
        expected = (tags.ImagePositionPatient + 100 * down + 7 * across) * [-1, -1, 1]
        assert (volume.affine @ [place, 100, 7, 1])[:3] == pytest.approx(expected, abs=0.01)


def test_frames_without_positions_are_taken_only_as_stored():
    cine = dicom(HOUNSFIELD)
    with pytest.raises(BadInput, match='orientation = "file"'):
        prepared(cine, SPEC)
    assert np.array_equal(prepared(cine, volume_spec(orientation="file")).tensor[0], HOUNSFIELD)


def test_channels_come_as_a_fourth_axis_or_as_numbered_files():
    spec, expected = volume_spec(channels=2), np.array([AS_RAS, -AS_RAS])
    parts = {"a_0001.nii.gz": nii(-AS_RAS), "a_0000.nii.gz": nii(AS_RAS)}
    for content in (nii(np.moveaxis(expected, 0, -1)), npy(expected), zipped(parts)):
        assert np.array_equal(prepared(content, spec).tensor, expected)
    refused = {
        "named CASE_0000": zipped({"t1.nii.gz": nii(AS_RAS), "t2.nii.gz": nii(AS_RAS)}),
        "not on one grid": zipped(parts | {"a_0001.nii.gz": nii(AS_RAS, np.diag([-1, 1, 1, 1]))}),
        "has 1 channels, and the model takes 2": nii(AS_RAS),
    }
    for cause, content in refused.items():
        with pytest.raises(BadInput, match=cause):
            prepared(content, spec)


@pytest.mark.parametrize("twin", ["series", "enhanced", "NIfTI", "TIFF", "npy"])
def test_an_image_model_never_takes_one_slice_of_a_volume(twin):
    with pytest.raises(BadInput) as refusal:
        prepared(TWINS[twin](), image_spec(intensity="zscore"))
    assert refusal.value.code == "wrong_shape"


def test_a_volume_model_refuses_an_image():
    for content in (SLICES[0], encode(GREY)):
        with pytest.raises(BadInput, match="takes a volume, and the input is one image"):
            prepared(content, SPEC)


@pytest.mark.parametrize("twin", ["series", "NIfTI", "plain NIfTI", "npy", "TIFF"])
def test_a_volume_that_is_cut_short_is_refused(twin):
    content = TWINS[twin]()
    for length in range(1, len(content) - 40, 23):
        with pytest.raises(BadInput):
            prepared(content[:length], SPEC)


def test_nan_and_pickles_are_refused():
    with pytest.raises(BadInput, match="NaN"):
        prepared(nii(np.where(AS_RAS > 900, np.nan, 1)), SPEC)
    with pytest.raises(BadInput, match="real numbers"):
        prepared(npy(AS_RAS.astype(object)), SPEC)


def test_sizes_are_checked_before_anything_is_inflated_or_resampled(monkeypatch):
    header = nibabel.Nifti1Header()
    header.set_data_shape((2000, 2000, 2000))
    array = npy(AS_RAS).replace(b"(6, 8, 5), }" + b" " * 9, b"(2000, 2000, 2000), }")
    for content in (gzip.compress(header.binaryblock), array, zipped([array])):
        with pytest.raises(TooLarge, match="the limit is 2,048 MiB"):
            prepared(content, SPEC)
    with pytest.raises(TooLarge):
        prepared(nii(AS_RAS, np.diag([500, 500, 500, 1])), volume_spec(spacing=[1, 1, 1]))
    with pytest.raises(TooLarge):
        prepared(npy(np.zeros((2**20, 1), np.uint8)), image_spec(size=[1024, 1024]))
    with pytest.raises(BadInput, match="deflate"):
        prepared(zipped(SLICES, zipfile.ZIP_BZIP2), SPEC)
    monkeypatch.setattr("triagate.inputs.decoded.MAX_DECODED_BYTES", 2**20)
    with pytest.raises(TooLarge):
        prepared(zipped([bytes(2**21)]), SPEC)


def test_a_kept_volume_has_its_geometry_and_no_identifiers():
    named = zipped(ct_slices(PatientName="SECRET", PatientID="SECRET"))
    for content in (named, nii(AS_RAS, descrip=b"SECRET", aux_file=b"SECRET")):
        decoded = inputs.decode(content, SPEC)
        stored = kept.keep(decoded)
        assert b"SECRET" not in stored
        assert kept.reopen(stored, SPEC).affine == pytest.approx(decoded.affine)
        file, media_type = kept.show(stored, SPEC)
        volume = nibabel.as_closest_canonical(read_nii(file))
        assert media_type == "application/gzip"
        assert np.array_equal(volume.dataobj, AS_RAS)


MR = {"Modality": "MR", "ImageType": ["ORIGINAL", "PRIMARY"]}


@pytest.mark.parametrize(
    "tags",
    [
        {"Modality": "PT", "NumberOfSlices": 5},
        {"NumberOfSeriesRelatedInstances": 5},
        MR | {"ImagesInAcquisition": 5},
        MR | {"ImagesInAcquisition": 15},  # three echoes
        MR | {"ImagesInAcquisition": 205, "NumberOfTemporalPositions": 41},
    ],
)
def test_a_series_short_of_its_stated_count_is_refused(tags):
    slices = ct_slices(**tags)
    assert prepared(zipped(slices), volume_spec()).tensor.size == HOUNSFIELD.size
    with pytest.raises(BadInput, match="has 4 of the"):
        prepared(zipped(slices[:4]), volume_spec())


def test_a_reconstruction_may_have_fewer_slices_than_its_acquisition():
    slices = ct_slices(ImageType=["ORIGINAL", "PRIMARY"], ImagesInAcquisition=23)
    assert prepared(zipped(slices), volume_spec()).tensor.size == HOUNSFIELD.size


def test_one_part_of_a_concatenation_is_not_a_volume():
    part = edited(real_data("dicom/emri_small.dcm").read_bytes(), ConcatenationUID="2.25.3")
    with pytest.raises(BadInput, match="one part of a concatenation"):
        prepared(part, volume_spec(orientation="file"))


def test_nifti_in_several_gzip_streams_or_with_spare_bytes_is_the_same_volume():
    plain = gzip.decompress(nii(HOUNSFIELD))
    halves = gzip.compress(plain[:600]) + gzip.compress(plain[600:])
    for content in (halves, gzip.compress(plain + bytes(100))):
        assert np.array_equal(inputs.decode(content, SPEC).values, HOUNSFIELD)


@pytest.mark.parametrize("pack", [gzip.compress, lambda file: zipped([file])], ids=["gzip", "zip"])
def test_a_changed_voxel_fails_the_checksum(pack):
    noise = np.random.default_rng(0).integers(256, size=(50, 50, 50), dtype=np.uint8)
    content = bytearray(pack(gzip.decompress(nii(noise))))  # stored as it is, being noise
    content[len(content) * 3 // 4] ^= 1
    with pytest.raises(BadInput, match="damaged"):
        inputs.decode(bytes(content), SPEC)
