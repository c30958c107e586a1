import numpy as np
import pytest

from tests.support import real_data
from triagate.inputs import decode, npy
from triagate.inputs.intensity import displayed
from triagate.inputs.kept import keep, reopen
from triagate.spec import InputSpec

AS_SHOWN = InputSpec(kind="image", size=[28, 28])
AS_MEASURED = InputSpec(kind="image", size=[28, 28], percentiles=[1, 99])


@pytest.mark.parametrize("spec", [AS_SHOWN, AS_MEASURED])
@pytest.mark.parametrize("name", ["RG1_J2KI.dcm", "693_UNCR.dcm", "mlut_18.dcm"])
def test_a_dicom_image_is_kept_once_and_reopens_both_shown_and_measured(name, spec):
    content = (real_data("dicom") / name).read_bytes()
    shown, measured = decode(content, AS_SHOWN), decode(content, AS_MEASURED)
    decoded = measured if spec is AS_MEASURED else shown
    again = reopen(kept := keep(decoded), spec)
    np.testing.assert_array_equal(again.values, decoded.values, strict=True)
    np.testing.assert_array_equal(displayed(again), shown.values, strict=True)
    np.testing.assert_array_equal(again.unwindowed(), measured.values, strict=True)
    assert (again.measured, again.spacing) == (decoded.measured, decoded.spacing)
    assert len(kept) < 1.5 * shown.values.nbytes


def test_measured_floats_are_kept_exactly():
    values = np.random.default_rng(0).normal(0, 500, (9, 7)).astype(np.float32)
    again = reopen(keep(decode(npy.encode(values), AS_MEASURED)), AS_MEASURED)
    np.testing.assert_array_equal(again.values, values, strict=True)
    assert (displayed(again).min(), displayed(again).max()) == (0, 65535)
