import subprocess
import sys

import numpy as np
import pytest
from onnx import helper
from PIL import Image

from tests.inputs.samples import (
    COLOUR,
    GREY,
    HOUNSFIELD,
    ct_slices,
    nii,
    npy,
    prepared,
    tiff,
    zipped,
)
from tests.support import dicom, encode, write_model, write_project
from triagate.cli.inspect import inspect
from triagate.library import build, predict
from triagate.spec import read_spec


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (dicom(255 - GREY, "MONOCHROME1"), GREY),
        (encode(COLOUR), COLOUR),
        (dicom(np.array([COLOUR, COLOUR[::-1]]), "RGB"), np.array([COLOUR, COLOUR[::-1]])),
        (nii(np.array([[[-100, 410], [0, 2]]], np.int16)), np.array([[[0, 255], [50, 51]]])),
    ],
    ids=["grey", "colour", "frames", "volume"],
)
def test_values_are_full_size_in_0_to_1_with_white_high(tmp_path, content, expected):
    (tmp_path / "case").write_bytes(content)
    inspect(tmp_path / "case", npy=tmp_path / "out", png=tmp_path / "out.png")
    values = np.load(tmp_path / "out")
    assert values.dtype == np.float32
    assert values == pytest.approx(expected / 255, abs=1e-6)
    assert max(Image.open(tmp_path / "out.png").size) >= 256


def test_with_a_model_it_shows_the_tensor_and_the_scope_and_no_patient(tmp_path):
    toml, _ = write_project(tmp_path, ("channels = 1", 'mean = [0.5]\nscope.modality = "DX"'))
    content = dicom(GREY, Modality="CT", PatientID="SECRET", PatientName="SECRET")
    (tmp_path / "case").write_bytes(content)
    command = ["inspect", "case", "--model", toml, "--npy", "out.npy", "--png", "out.png"]
    printed = subprocess.check_output([sys.executable, "-m", "triagate", *command], cwd=tmp_path)
    assert b"outside (modality)" in printed
    assert b"SECRET" not in printed
    tensor = prepared(content, read_spec(toml).input).tensor
    assert np.array_equal(np.load(tmp_path / "out.npy"), tensor)
    picture = np.array(Image.open(tmp_path / "out.png").resize((12, 12), Image.Resampling.NEAREST))
    assert picture / 255 == pytest.approx(tensor[0] + 0.5, abs=0.003)


def test_a_folder_is_a_series(tmp_path, capsys):
    for n, content in enumerate(ct_slices()):
        (tmp_path / str(n)).write_bytes(content)
    inspect(tmp_path)
    printed = capsys.readouterr().out
    assert all(fact in printed for fact in ("5 x 8 x 6", "3 x 2 x 0.5 mm", "SPL"))


def test_predict_takes_a_single_file_of_any_format(tmp_path):
    bundle = build(*write_project(tmp_path, count=300), tmp_path / "bundle").path
    files = {"a.png": encode(GREY), "a.npy": npy(GREY), "a.tif": tiff(GREY)}
    files["a.zip"] = zipped([encode(GREY)])
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    first, *others = predict(bundle, *(tmp_path / name for name in files))
    for line in others:
        assert line["uncertainty"] == pytest.approx(first["uncertainty"], abs=1e-5)


def test_predict_takes_a_volume_as_nifti_a_zip_or_a_folder(tmp_path):
    volume = '"volume"\nwindow = { low = -1000, high = 1000 }'
    edits = [('"image"', volume), ("[12, 12]", "[3, 1, 1]"), ("mc_dropout", "softmax")]
    toml, data = write_project(tmp_path, *edits, count=1)
    write_model(
        tmp_path / "bars.onnx", [helper.make_node("Flatten", ["x"], ["y"])], {}, (1, 3, 1, 1)
    )
    images = np.random.default_rng(0).integers(-1000, 1000, (300, 3, 1, 1), dtype=np.int16)
    np.savez(data, images=images, labels=images.argmax(1).ravel())
    bundle = build(toml, data, tmp_path / "bundle").path

    (tmp_path / "series").mkdir()
    files = {f"series/{n}": content for n, content in enumerate(ct_slices())}
    files |= {"a.zip": zipped(ct_slices()), "a.nii.gz": nii(HOUNSFIELD.T, np.diag([-1, -1, 1, 1]))}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    lines = predict(bundle, *(tmp_path / name for name in ("series", "a.zip", "a.nii.gz")))
    first, *others = (line["prediction"]["probabilities"] for line in lines)
    assert others == [pytest.approx(first, abs=1e-5)] * 2
