import pytest

from tests.support import bars, encode, write_project
from triagate.datasets import open_samples
from triagate.errors import SetupError
from triagate.spec import read_spec


def patients(folder, header, *edits):
    spec = read_spec(write_project(folder, *edits, count=3)[0])
    for number, image in enumerate(bars(3)[0]):
        (folder / f"{number}.png").write_bytes(encode(image))
    table = folder / "labels.csv"
    table.write_text(f"{header}\n0.png,left,7,a\n1.png,left,007,b\n2.png,left,8,b\n")
    return [sample.patient for sample in open_samples(table, spec, None, True)]


@pytest.mark.parametrize("column", ["Patient ID", "PatientID", "subject_id"])
def test_a_column_that_plainly_names_patients_is_used_unasked(tmp_path, column):
    assert patients(tmp_path, f"file,label,{column},mrn") == ["7", "7", "8"]


def test_a_stated_column_comes_first(tmp_path):
    stated = "held_out = true", 'held_out = true\npatient_column = "mrn"'
    assert patients(tmp_path, "file,label,patient,mrn", stated) == ["a", "b", "b"]


def test_missing_columns_name_the_keys_to_set(tmp_path):
    with pytest.raises(SetupError, match=r"no column named 'file', 'label'.*file_column"):
        patients(tmp_path, "Filename,Diagnosis,patient,mrn")
