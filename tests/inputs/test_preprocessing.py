import io

import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydantic import ValidationError
from scipy import ndimage

from tests.inputs.samples import (
    COLOUR,
    GREY,
    HOUNSFIELD,
    ct_slices,
    image_spec,
    nii,
    npy,
    prepared,
    read_nii,
    shown,
    tiff,
    volume_spec,
    zipped,
)
from tests.support import dicom, encode, missing
from triagate import inputs
from triagate.build.probe_files import probe_files
from triagate.errors import BadInput
from triagate.inputs import kept

SOFT_TISSUE = {"level": 40, "width": 400}


@pytest.fixture(scope="module")
def torch():
    try:
        import torch
    except ImportError:
        missing("torch")
    return torch


@pytest.mark.parametrize("shape", [(61, 90), (95, 50), (13, 18)])
@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic", "nearest"])
@pytest.mark.parametrize("antialias", [True, False])
def test_resize_and_crop_agree_with_torchvision(torch, shape, interpolation, antialias):
    from torchvision.transforms import InterpolationMode, functional

    pixels = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)
    keys = {"interpolation": interpolation, "antialias": antialias, "channels": 3}
    spec = image_spec(size=[28, 28], fit="crop", crop_fraction=0.875, **keys)
    mode = InterpolationMode(interpolation.replace("nearest", "nearest-exact"))
    planes = torch.tensor(pixels).permute(2, 0, 1) / 255
    expected = functional.center_crop(functional.resize(planes, 32, mode, antialias=antialias), 28)
    assert np.abs(prepared(encode(pixels), spec).tensor - expected.numpy()).max() < 1e-4


def test_padding_is_black_and_does_not_hide_a_blank_image():
    case = prepared(encode(np.full((10, 20), 255, np.uint8)), image_spec(fit="pad", mean=[0.5]))
    assert case.tensor[0, :, 0] == pytest.approx([-0.5] * 2 + [0.5] * 4 + [-0.5] * 2)
    assert case.blank


@pytest.mark.parametrize("letters", ["RAS", "SPL", "AIR"])
def test_orientation_and_spacing_agree_with_nibabel_and_scipy(letters):
    affine = np.array([[0, 0, -2, 5], [0.5, 0, 0, 1], [0, -3, 0, 9], [0, 0, 0, 1]])
    turn = nibabel.orientations.ornt_transform(
        nibabel.io_orientation(affine), nibabel.orientations.axcodes2ornt(letters)
    )
    turned = nibabel.Nifti1Image(HOUNSFIELD, affine).as_reoriented(turn)
    zoom = np.divide(turned.header.get_zooms(), [1, 1.5, 0.7])
    expected = ndimage.zoom(turned.get_fdata(), zoom, order=1, mode="nearest", grid_mode=True)
    spec = volume_spec(orientation=letters, spacing=[1, 1.5, 0.7])
    assert prepared(nii(HOUNSFIELD, affine), spec).tensor[0] == pytest.approx(expected, abs=1e-3)


def test_an_images_spacing_comes_from_its_tags():
    spec = image_spec(size=[], tile=[4, 4], spacing=[1, 1])
    assert prepared(ct_slices()[0], spec).tensor.shape == (1, 16, 4)
    with pytest.raises(BadInput, match="size of a pixel"):
        prepared(encode(GREY), spec)


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_each_intensity_is_its_formula(dtype):
    values = np.random.default_rng(0).normal(0, 300, (50, 40, 40)).round().astype(dtype)
    values[:9] = 0
    exact = values.astype(float)
    low, high = np.percentile(exact, [0.5, 99.5])
    inside = exact[exact != 0]
    formulas = [
        ({"window": SOFT_TISSUE}, np.clip((exact + 160) / 400, 0, 1)),
        ({"percentiles": [0.5, 99.5]}, np.clip((exact - low) / (high - low), 0, 1)),
        ({"intensity": "zscore"}, (exact - exact.mean()) / exact.std()),
        ({"intensity": "zscore_nonzero"}, (exact != 0) * (exact - inside.mean()) / inside.std()),
        ({"mean": [100], "std": [50]}, (exact - 100) / 50),
    ]
    for keys, expected in formulas:
        assert np.abs(prepared(nii(values), volume_spec(**keys)).tensor - expected).max() < 1e-5


def test_a_fixed_window_replaces_the_files_and_the_reader_sees_the_files():
    content = ct_slices(WindowCenter=-600, WindowWidth=1500)[0]
    spec = image_spec(size=[8, 6], window=SOFT_TISSUE)
    expected = np.clip((HOUNSFIELD[0] + 160) / 400, 0, 1)
    assert prepared(content, spec).tensor[0] == pytest.approx(expected)
    picture, _ = kept.show(kept.keep(inputs.decode(content, spec)), spec)
    assert shown(picture) == pytest.approx(shown(content), abs=1e-5)


@pytest.mark.parametrize("keys", [{"percentiles": [1, 99]}, {"intensity": "zscore"}])
def test_monochrome1_is_its_twin_under_every_intensity(keys):
    twins = [dicom(255 - GREY, "MONOCHROME1"), encode(GREY)]
    one, other = (prepared(content, image_spec(**keys)).tensor for content in twins)
    assert one == pytest.approx(other, abs=1e-5)


def test_units_are_never_guessed():
    with pytest.raises(BadInput, match="picture that has lost them"):
        prepared(encode(GREY), image_spec(window=SOFT_TISSUE))
    with pytest.raises(BadInput, match="no known white"):
        prepared(nii(HOUNSFIELD.clip(0).astype(np.uint16)), volume_spec(intensity="file"))
    with pytest.raises(BadInput, match="no known white"):
        prepared(npy(GREY.astype(float)), image_spec())


@pytest.mark.parametrize(
    ("tags", "untagged", "inside"),
    [
        ({"Modality": "DX", "ViewPosition": "PA"}, "review", True),
        ({"Modality": "DX", "ViewPosition": "LL"}, "allow", False),
        ({"Modality": "CT"}, "allow", False),
        ({"Modality": "CR"}, "review", False),
        ({"Modality": "CR"}, "allow", True),
        (None, "review", False),
        (None, "allow", True),
    ],
)
def test_scope(tags, untagged, inside):
    spec = image_spec(scope={"modality": ["CR", "DX"], "view": "pa", "untagged": untagged})
    assert prepared(dicom(GREY, **tags) if tags else encode(GREY), spec).in_scope is inside


def test_one_slice_outside_the_scope_puts_its_series_outside():
    chest, head = (ct_slices(BodyPartExamined=part) for part in ("CHEST", "HEAD"))
    spec = volume_spec(scope={"body_part": "chest"})
    assert prepared(zipped(chest), spec).in_scope
    assert not prepared(zipped(chest[:4] + head[4:]), spec).in_scope


SIDES = st.lists(st.integers(1, 12), min_size=3, max_size=3)


@given(SIDES, SIDES, st.permutations(range(3)), st.tuples(*[st.sampled_from([-1, 1])] * 3))
def test_what_the_model_sees_comes_back_on_the_voxels_that_it_came_from(shape, size, axes, signs):
    values = np.arange(1, np.prod(shape) + 1, dtype=np.int16).reshape(shape)
    affine = np.diag([*signs, 1.0])[:, [*axes, 3]]
    for keys in ({"size": size, "fit": "centre"}, {"tile": size}):
        tensor, _, _, grid = prepared(nii(values, affine), volume_spec(**keys))
        assert np.array_equal(grid.to_model(values), tensor[0])
        file = read_nii(grid.file(grid.restore(tensor, [-1])[0])[0])
        back = file.get_fdata()
        assert np.array_equal(file.affine, affine)
        assert np.array_equal(back, np.where(np.isin(values, tensor), values, -1))


@pytest.mark.parametrize("fit", ["resize", "crop", "pad"])
def test_a_mask_survives_the_way_to_the_model_and_back(fit):
    rows, columns = np.ogrid[:90, :140]
    mask = ((rows - 30) ** 2 + (columns - 80) ** 2 < 400).astype(np.uint8)
    tensor, _, _, grid = prepared(encode(mask * 255), image_spec(size=[64, 64], fit=fit))
    assert (grid.to_model(mask) != (tensor[0] > 0.5)).sum() < 25
    back = grid.restore(tensor, [0])[0]
    assert ((back > 0.5) != mask).sum() < 25
    assert np.array_equal(inputs.decode_mask(grid.file(mask)[0]), mask)
    assert shown(grid.file(back)[0]) == pytest.approx(back, abs=1e-5)
    with pytest.raises(BadInput, match="The mask is 140 x 90, and its input is 90 x 140"):
        grid.to_model(mask.T)


def test_masks_as_tools_save_them():
    classes = GREY % 3
    palette = Image.fromarray(classes).convert("P")
    palette.putpalette([0, 0, 0, 200, 0, 0, 0, 90, 0])
    for content in (encode(classes), encode(palette), encode(palette, "TIFF"), npy(classes * 1.0)):
        assert np.array_equal(inputs.decode_mask(content), classes)
    on = GREY > 99
    white = on.astype(np.uint8) * 255
    for content in (encode(white), encode(on), encode(np.dstack([white] * 3)), tiff(on), npy(on)):
        assert np.array_equal(inputs.decode_mask(content), on)
    refused = {"colour": encode(COLOUR), "fractions": npy(GREY / 7), "PNG": encode(white, "JPEG")}
    for cause, content in refused.items():
        with pytest.raises(BadInput, match=cause):
            inputs.decode_mask(content)


def test_a_nifti_mask_is_laid_on_its_input_by_position():
    like = inputs.decode(zipped(ct_slices()), volume_spec())
    mask = (HOUNSFIELD > 0).astype(np.uint8)
    drawn = nibabel.as_closest_canonical(nibabel.Nifti1Image(mask, like.affine))
    assert np.array_equal(inputs.decode_mask(drawn.to_bytes(), like), mask)
    with pytest.raises(BadInput, match="elsewhere"):
        inputs.decode_mask(nii(np.asarray(drawn.dataobj)), like)


@pytest.mark.parametrize(
    "spec",
    [
        image_spec(channels=3),
        image_spec(size=[], tile=[16, 99], spacing=[0.3, 0.3], window=SOFT_TISSUE),
        volume_spec(tile=[8, 64, 16], channels=2, spacing=[3, 1, 1], window=SOFT_TISSUE),
        volume_spec(size=[8, 8, 8], intensity="file", orientation="SPL"),
    ],
)
def test_probe_files_suit_every_preprocessing(spec):
    for file in probe_files(spec):
        case = prepared(file, spec)
        assert (case.tensor.shape, case.blank) == (spec.shape, False)
    assert type(spec).model_validate_json(spec.model_dump_json()) == spec


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"window": [40, 400]}, "level = 40, width = 400"),
        ({"window": SOFT_TISSUE, "intensity": "zscore"}, "go together"),
        ({"percentiles": [0.01, 0.99]}, "from 0 to 100"),
        ({"tile": [8, 8, 8], "size": [8, 8, 8]}, "not both"),
        ({"size": [8, 8, 8], "spacing": [1, 1, 1], "fit": "resize"}, "undo spacing"),
        ({"orientation": "RLS"}, "one each of"),
        ({"size": [8, 8]}, "depth, height, width"),
    ],
)
def test_preprocessing_that_could_mean_two_things_is_refused(keys, cause):
    with pytest.raises(ValidationError, match=cause):
        volume_spec(**keys)


def test_a_reader_sees_an_image_upright_once():
    exif = Image.Exif()
    exif[0x0112] = 6
    spec = image_spec()
    picture, _ = kept.show(kept.keep(inputs.decode(encode(GREY, exif=exif), spec)), spec)
    picture = Image.open(io.BytesIO(picture))
    assert np.array_equal(picture, np.rot90(GREY, -1))
    assert not picture.getexif()


@pytest.mark.parametrize("keys", [{"percentiles": [1, 99]}, {"intensity": "zscore"}, {}])
def test_a_blank_volume_is_blank_under_every_intensity(keys):
    values, spec = np.full((9, 7, 11), 1234.567, np.float32), volume_spec(size=[5, 13, 6], **keys)
    assert prepared(nii(values), spec).blank
    values[4:] = 0
    assert not prepared(nii(values), spec).blank
