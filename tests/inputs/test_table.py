import pytest

from triagate import inputs
from triagate.errors import BadInput
from triagate.spec import InputSpec

SPEC = InputSpec(kind="table", columns=["mean radius", "age"])


@pytest.mark.parametrize(
    "text",
    [
        '{"mean radius": 1.5, "age": 40}',
        '{"features": {"AGE": "40", "Mean_Radius": 1.5, "note": "x"}}',
        '{"features": [1.5, 40]}',
        "\ufeff [1.5, 40]",
        "mean radius,age\n1.5,40",
        "\ufeffExport of 2 May\r\n\r\nid;Age;Mean Radius\r\n;;\r\n7;40;1,5\r\n",
        "age\tmean radius\n 40 \t1.5\n\n",
        '"note";"mean radius" ;age\n"two\n";1,500;40',
        'mean radius, age\n"1,5", 40',
    ],
)
def test_a_row_as_people_write_it(text):
    assert inputs.decode(text.encode(), SPEC).values.tolist() == [1.5, 40]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"age": 40}', "no value named 'mean radius'"),
        ('{"mean radius": null, "age": 40}', "'mean radius' is empty"),
        ('{"mean radius": NaN, "age": 40}', "not finite"),
        ('{"mean radius": 1e300, "age": 40}', "too large"),
        ('{"mean radius": "SECRET", "age": 40}', "not a plain number"),
        ('{"mean radius": 1, "age": 40, "Age": 4}', "twice"),
        ("[1.5]", "takes 2 values"),
        pytest.param("[" * 100000, "nested", id="nested"),
        ('mean radius,age\n"1,234",40', "decimals or thousands"),
        ("mean radius\tage\n1,234\t40", "decimals or thousands"),
        ("mean radius,age\n1,5,40", "more cells than the header"),
        ("mean radius,age\n1,40\n2,50", "one row"),
        ("radius,age\n1,40", "no column named 'mean radius'"),
    ],
)
def test_a_bad_row_names_its_cause_and_quotes_no_value(text, cause):
    with pytest.raises(BadInput, match=cause) as refusal:
        inputs.decode(text.encode(), SPEC)
    assert "SECRET" not in str(refusal.value)
