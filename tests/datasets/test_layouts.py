import numpy as np
import pytest

from tests.support import CLASSES, bars, dicom, encode, write_project
from triagate.errors import SetupError
from triagate.library import build

COUNT = 300
IMAGES, LABELS = bars(COUNT)


def as_medmnist(folder):
    order = [2, 0, 1]
    names, labels = np.array(CLASSES)[order], np.argsort(order)[LABELS, None]
    np.savez(folder / "m.npz", val_images=IMAGES, val_labels=labels, class_names=names)
    return folder / "m.npz", "val"


def as_class_folders(folder):
    for n, (image, label) in enumerate(zip(IMAGES, LABELS, strict=True)):
        (place := folder / "data" / CLASSES[label].upper()).mkdir(parents=True, exist_ok=True)
        (place / f"{n}.PNG").write_bytes(encode(image))
        (place / ".DS_Store").touch()
    return folder / "data", None


def as_label_table(folder):
    (folder / "data" / "scans").mkdir(parents=True)
    lines = ["\ufeffLabels, second batch", "", "Label;File"]
    for n, (image, label) in enumerate(zip(IMAGES, LABELS, strict=True)):
        (folder / "data" / "scans" / f"{n:04}").write_bytes(encode(image))
        lines += [f"{CLASSES[label].title()};scans\\{n:04}", ";"]
    (folder / "data" / "labels.csv").write_text("\r\n".join(lines))
    return folder / "data", None


@pytest.mark.parametrize("layout", [as_medmnist, as_class_folders, as_label_table])
def test_every_layout_gives_the_same_bundle(tmp_path, layout):
    toml, plain = write_project(tmp_path, count=COUNT)
    data, split = layout(tmp_path)
    built = build(toml, data, tmp_path / "b", split=split)
    assert built.version == build(toml, plain, tmp_path / "a").version


def test_every_faulty_case_is_listed_before_any_inference(tmp_path):
    toml, _ = write_project(tmp_path)
    data, _ = as_label_table(tmp_path)
    (data / "scans" / "0000").write_bytes(b"not an image")
    (data / "scans" / "0001").unlink()
    with (data / "labels.csv").open("a") as table:
        table.write("\nsideways;scans/extra")
    (data / "scans" / "extra").write_bytes(encode(IMAGES[0]))
    listing = r"(?s)3 of 301.*line 4: .*not PNG.*line 6: Cannot read.*line 604: .*'sideways'"
    with pytest.raises(SetupError, match=listing):
        build(toml, data, tmp_path / "bundle")
    assert not [path for path in tmp_path.iterdir() if path.is_dir() and path != data]


def test_a_patient_counts_once(tmp_path):
    toml, data = write_project(tmp_path)
    np.savez(data, images=IMAGES, labels=LABELS, patient_ids=np.arange(COUNT) // 5)
    for n, (image, label) in enumerate(zip(IMAGES, LABELS, strict=True)):
        (place := tmp_path / "dicom" / CLASSES[label]).mkdir(parents=True, exist_ok=True)
        (place / f"{n}.dcm").write_bytes(dicom(image, PatientID=f"SECRET{n // 5}"))
    for source in (data, tmp_path / "dicom"):
        built = build(toml, source, tmp_path / "bundle", force=True)
        certificate = built.manifest.certificate
        assert (certificate.tuning_cases, certificate.certification_cases) == (20, 40)
        assert not any(b"SECRET" in file.read_bytes() for file in built.path.iterdir())
