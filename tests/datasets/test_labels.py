import io
import json
import tracemalloc
import zipfile
from types import SimpleNamespace

import numpy as np
import openpyxl
import pytest

from tests.inputs.samples import GREY, HOUNSFIELD, ct_slices, nii, npy
from tests.support import dicom, encode, real_data
from triagate.datasets import open_samples, packed
from triagate.errors import BadInput, SetupError
from triagate.inputs.decoded import white
from triagate.spec import Spec

IMAGE = {"kind": "image", "size": [8, 8]}
VOLUME = {"kind": "volume", "size": [4, 4, 4], "intensity": "zscore"}
FINDINGS = ["mass", "pleural effusion"]
MASK = (HOUNSFIELD > 0).astype(np.uint8)


def spec(task="classification", takes=IMAGE, classes=FINDINGS, **data):
    policies = {"regression": {"tolerance": 1}, "segmentation": {"min_dice": 0.5}}
    return Spec(
        name="test",
        task=task,
        classes=[] if task == "regression" else classes,
        model={"files": ["m"], "output": "mean" if task == "regression" else "logits"},
        input=takes,
        uncertainty={"method": "softmax"},
        data={"held_out": True, **data},
        policy=policies.get(task, {}),
    )


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def workbook(*sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


@pytest.fixture
def read(tmp_path):
    """The samples of a table beside three images, whose first pixel is their number."""

    def image(n):
        tags = {"AccessionNumber": f"00{n}", "SOPInstanceUID": f"2.25.{n}", "PatientID": f"P{n}"}
        return dicom(np.full((2, 2), n, np.uint8), **tags)

    write(tmp_path, {f"scans/00{n}.dcm": image(n) for n in (1, 2, 3)})

    def read(table, *task, **keys):
        name = "labels.csv" if isinstance(table, str) else "labels.xlsx"
        return open_samples(write(tmp_path, {name: table}), spec(*task, **keys), None, True)

    return read


def numbers(samples):
    images = [sample.decode().values for sample in samples]
    return [round(image[0, 0] / white(image) * 255) for image in images]


@pytest.mark.parametrize(
    "table",
    [
        "file,label,mrn,sex\nscans/002.dcm,1.5,7,F\nscans/001.dcm,-2,7,M",
        "\ufeffAges\r\n\r\nFile;Label;MRN;Sex\r\n002.DCM;1,5;007;f\r\n;;;\r\n001;-2;7.0; M\r\n",
        "sex\tlabel\tmrn\tfile\nF\t1.5\t7\t2\nM\t\N{MINUS SIGN}2\t7\t1\n",
        workbook(
            [["Notes"]],
            [["Ages"], [], ["file", "label", "mrn", "sex"], [2, 1.5, 7, "F"], [1, -2, "07", "M"]],
        ),
    ],
    ids=["clean", "European", "TSV", "Excel"],
)
def test_a_table_as_people_keep_it(read, table):
    samples = read(table, "regression", patient_column="mrn", subgroup_columns=["sex"])
    assert numbers(samples) == [2, 1]
    assert [(s.label, s.patient, s.subgroups) for s in samples] == [
        (1.5, "7", {"sex": "f"}),
        (-2, "7", {"sex": "m"}),
    ]


@pytest.mark.parametrize(("join", "ids"), [("sop_uid", "2.25.3 2.25.1"), ("accession", "003 1")])
def test_rows_are_joined_by_a_dicom_tag(read, join, ids):
    table = "id,label\n" + "".join(f"{each},mass\n" for each in ids.split())
    samples = read(table, join=join, file_column="id")
    assert numbers(samples) == [3, 1]
    assert [sample.decode().patient for sample in samples] == ["P3", "P1"]
    with pytest.raises(SetupError, match="line 4: No DICOM file"):
        read(table + "9,mass", join=join, file_column="id")


def test_an_id_that_fits_two_files_is_refused(read, tmp_path):
    write(tmp_path, {"more/01.png": encode(GREY)})
    assert numbers(read("file,label\n001,mass")) == [1]
    with pytest.raises(SetupError, match=r"line 2: '1' could be more/01.png or scans/001.dcm"):
        read("file,label\n1,mass")


@pytest.mark.parametrize(
    ("table", "keys"),
    [
        ("file,Pleural_Effusion,Mass\n1,0,1\n2,1.0,1\n3,0,0", {}),
        ("file,a,b\n1,yes,\n2,TRUE,-1\n3,No,", {"label_columns": ["a", "b"]}),
        ("file,label\n1,Mass|Hernia\n2,pleural effusion; mass\n3,No Finding", {}),
        (
            "file,found\n1,['mass']\n2,\"['mass', 'pleural effusion']\"\n3,",
            {"label_column": "found"},
        ),
    ],
)
def test_findings_come_as_columns_or_as_a_list(read, table, keys):
    meanings = {"blank": "negative", "minus_one": "positive", "other_findings": ["hernia"]}
    samples = read(table, "multilabel", **meanings, **keys)
    assert [sample.label.tolist() for sample in samples] == [[1, 0], [1, 1], [0, 0]]


@pytest.mark.parametrize(("cell", "shown"), [("#N/A", "#N/A"), ("=A2", "#NOT CALCULATED")])
def test_an_error_in_excel_is_not_a_blank(read, cell, shown):
    table = workbook([["file", *FINDINGS], [1, cell, None]])
    with pytest.raises(SetupError, match=f"line 2: 'mass' is '{shown}'"):
        read(table, "multilabel", blank="negative")


def test_a_merged_cell_holds_for_all_its_rows(read):
    rows = [["Findings"], ["file", *FINDINGS], [], [1, 1, None], [2, None, 1], [3]]
    book = openpyxl.load_workbook(io.BytesIO(workbook(rows)))
    for cells in ("A1:C1", "A2:A3", "B4:B5"):
        book.worksheets[-1].merge_cells(cells)
    book.save(file := io.BytesIO())
    samples = read(file.getvalue(), "multilabel", blank="negative")
    assert [sample.label.tolist() for sample in samples] == [[1, 0], [1, 1], [0, 0]]


def test_unknown_is_nan(read):
    table = "file,mass,pleural effusion\n1,-1,1"
    (sample,) = read(table, "multilabel", minus_one="unknown")
    assert np.array_equal(sample.label, [np.nan, 1], equal_nan=True)


@pytest.mark.parametrize(
    ("task", "table", "cause"),
    [
        ("multilabel", "file,mass,pleural effusion\n1,,1", r"line 2: 'mass' is blank.*\] blank"),
        ("multilabel", "file,mass,pleural effusion\n1,-1,1", r"line 2: 'mass' is -1.*minus_one"),
        ("multilabel", "file,mass,pleural effusion\n1,2,1", "line 2: 'mass' is '2'"),
        ("multilabel", "file,label\n1,mass\n2,", "line 3: The list of findings is blank"),
        ("multilabel", "file,label\n1,|", "line 2: The list of findings is blank"),
        ("multilabel", "file,label\n1,mas", "line 2: The list has 'mas'"),
        ("multilabel", "file,label\n1,mass|No Finding", "line 2: .* both"),
        ("multilabel", "file,mass\n1,1", "no column named 'pleural effusion'"),
        ("regression", 'file,label\n1,"1,250"', "line 2: .*decimals or thousands"),
        ("regression", "file;label\n1;1.250\n2;0,5", "line 2: .*decimals or thousands"),
        ("classification", "file,label\n,mass", "line 2: 'file' is empty"),
        ("classification", "file,label\n1,mass\n001.dcm,other", "line 3: Line 2 gives this case"),
        ("classification", 'file,label,note\n1,mass,"open\n2,mass,', "unclosed quote"),
        ("classification", workbook(*[[["file", "label"], [1, "mass"]]] * 2), "2 sheets"),
    ],
    ids=range(14),
)
def test_a_row_in_doubt_is_named_with_its_cause(read, task, table, cause):
    with pytest.raises(SetupError, match=cause):
        read(table, task)


def test_an_arrays_findings_follow_its_class_names(tmp_path):
    names = ["Pleural_Effusion", "hernia", "Mass"]
    np.savez(tmp_path / "a.npz", images=[GREY], labels=[[0, 1, 1]], class_names=names)
    (sample,) = open_samples(tmp_path / "a.npz", spec("multilabel"), None, True)
    assert sample.label.tolist() == [1, 0]


def test_a_table_describes_an_npz_row_by_row(tmp_path):
    table = real_data("adult_xray.csv")
    others = "Infiltration Atelectasis Effusion Consolidation Pleural_Thickening Nodule Mass "
    others += "Cardiomegaly Pneumothorax Emphysema Fibrosis Hernia"
    keys = {"join": "row", "label_column": "findings", "patient_column": "patient_id"}
    model = spec("multilabel", IMAGE, ["pneumonia", "edema"], other_findings=others.split(), **keys)
    samples = open_samples(table, model, None, True)
    with np.load(arrays := table.with_suffix(".npz")) as file:
        assert np.array_equal([sample.label[0] for sample in samples], file["labels"])
        assert np.array_equal(samples[-1].decode().values, file["images"][-1])

    header, *rows = table.read_text().splitlines()
    write(tmp_path, {"a.npz": arrays.read_bytes(), "a.csv": "\n".join([header, *rows[::-1]])})
    with pytest.raises(SetupError, match="Is the table in its order"):
        open_samples(tmp_path / "a.npz", model, None, True)


def test_masks_in_an_npz_keep_their_exams():
    samples = open_samples(real_data("fetal_head.npz"), spec("segmentation"), "val", True)
    with np.load(real_data("fetal_head.npz")) as file:
        assert np.array_equal([sample.label() for sample in samples], file["val_masks"])
        assert [sample.patient for sample in samples] == file["val_exam_ids"].astype(str).tolist()


LAYOUTS = {
    "plain": {"images/a.nii.gz": nii(HOUNSFIELD), "masks/a_mask.nii.gz": nii(MASK)},
    "Decathlon": {
        "dataset.json": json.dumps({}),
        "imagesTr/._a.nii.gz": "",
        "imagesTr/a_0001.nii.gz": nii(HOUNSFIELD),
        "labelsTr/a_0001.nii.gz": nii(MASK),
        "imagesTs/b.nii.gz": "",
    },
    "nnU-Net": {"imagesTr/a_0000.nii.gz": nii(HOUNSFIELD), "labelsTr/a.nii.gz": nii(MASK)},
    "table": {"a.nii.gz": nii(HOUNSFIELD), "m": nii(MASK), "t.csv": "file,label\na,m"},
    "series": {
        **{f"images/a/IM{n}": content for n, content in enumerate(ct_slices()[::-1])},
        "labels/a.nii.gz": nii(
            MASK.T, np.array([[-0.5, 0, 0, -10], [0, -2, 0, -20], [0, 0, 3, 30], [0, 0, 0, 1]])
        ),
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_pairs_a_volume_with_its_mask(tmp_path, layout):
    folder = write(tmp_path, LAYOUTS[layout])
    (sample,) = open_samples(folder, spec("segmentation", VOLUME), None, True)
    assert np.array_equal(sample.decode().values, HOUNSFIELD)
    assert np.array_equal(sample.label(), MASK)


def test_nnunet_channels_are_one_case_with_labels_and_without(tmp_path):
    write(tmp_path, LAYOUTS["nnU-Net"] | {"imagesTr/a_0001.nii.gz": nii(-HOUNSFIELD)})
    model = spec("segmentation", VOLUME | {"channels": 2})
    for folder, labelled in ((tmp_path, True), (tmp_path / "imagesTr", False)):
        (sample,) = open_samples(folder, model, None, labelled)
        assert np.array_equal(sample.decode().values, np.stack([HOUNSFIELD, -HOUNSFIELD], -1))


def test_a_series_is_one_case_in_a_class_folder_and_in_a_table(tmp_path):
    for series in ("2.25.1", "2.25.2"):
        slices = ct_slices(series=series)
        write(tmp_path, {f"mass/{series}/{n}.dcm": content for n, content in enumerate(slices)})
    found = open_samples(tmp_path, spec(takes=VOLUME), None, True)
    write(tmp_path, {"t.csv": "file,label\n2.25.2,mass"})
    for join in ("file", "series_uid"):
        found += open_samples(tmp_path, spec(takes=VOLUME, join=join), None, True)
    assert [(s.label, s.decode().shape) for s in found] == [("mass", HOUNSFIELD.shape)] * 4


def test_no_file_is_left_unpaired_or_misplaced_in_silence(tmp_path):
    model = spec("segmentation", VOLUME)
    write(
        tmp_path,
        {"images/a.nii": nii(HOUNSFIELD), "labels/a.nii": nii(MASK, np.diag([2, 2, 2, 1]))},
    )
    with pytest.raises(BadInput, match=r"a\.nii: The mask's affine"):
        open_samples(tmp_path, model, None, True)[0].label()
    write(tmp_path, {"images/b.nii": "", "labels/c.nii": ""})
    with pytest.raises(SetupError, match=r"(?s)c\.nii has no input.*b\.nii has no mask"):
        open_samples(tmp_path, model, None, True)


@pytest.mark.parametrize(
    ("task", "truth", "names"),
    [
        ("classification", {"labels": [1]}, ["effusion", "mass"]),
        ("multilabel", {"labels": [[0, 1]]}, ["effusion", "mass"]),
        ("segmentation", {"masks": [GREY % 2]}, FINDINGS[::-1]),
    ],
)
def test_class_names_that_contradict_the_model_are_refused(tmp_path, task, truth, names):
    np.savez(tmp_path / "a.npz", images=[GREY], class_names=names, **truth)
    with pytest.raises(SetupError, match=r"numbers 'mass'.* otherwise"):
        open_samples(tmp_path / "a.npz", spec(task), None, True)


def test_a_patient_column_is_never_ignored(tmp_path):
    np.savez(path := tmp_path / "a.npz", images=[GREY], labels=[0], mrn=["7"], sex=[b"F"])
    model = spec(patient_column="mrn", subgroup_columns=["sex"])
    (sample,) = open_samples(path, model, None, True)
    assert (sample.patient, sample.subgroups) == ("7", {"sex": "f"})
    with pytest.raises(SetupError, match="has no array 'patient'"):
        open_samples(path, spec(patient_column="patient"), None, True)
    with pytest.raises(SetupError, match="is not a table"):
        open_samples(write(tmp_path / "data", {"mass/a.png": encode(GREY)}), model, None, True)


@pytest.mark.parametrize(("save", "order"), [(np.savez, "F"), (np.savez_compressed, "C")])
def test_a_large_npz_is_read_from_disk(tmp_path, monkeypatch, save, order):
    monkeypatch.setattr(packed, "MAX_IN_MEMORY", 2**10)
    images = np.zeros((8, 1000, 2000), np.uint8, order)
    images[-1, :20, :30] = GREY
    save(path := tmp_path / "a.npz", images=images, labels=[0] * 8)
    model = spec()
    tracemalloc.start()
    samples = open_samples(path, model, None, True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < images.nbytes / 8
    assert np.array_equal(samples[-1].decode().values, images[-1])

    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=2**20))
    with pytest.raises(SetupError, match="takes 15 MiB when unpacked"):
        open_samples(path, model, None, True)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(npy(GREY[None])[:-1], "not a readable"), (npy(np.array([None])), "Python objects")],
    ids=["cut short", "pickled"],
)
def test_a_faulty_npz_is_named_with_its_cause(tmp_path, content, cause):
    with zipfile.ZipFile(path := tmp_path / "a.npz", "w") as file:
        file.writestr("images.npy", content)
    with pytest.raises(SetupError, match=cause):
        open_samples(path, spec(), None, False)
