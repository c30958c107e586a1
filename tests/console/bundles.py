"""A quick model for each task and each kind of input. None may accept a faint case."""

import nibabel
import numpy as np

from tests.support import write_project
from tests.tasks import test_multilabel, test_regression, test_segmentation
from tests.tasks.problems import build_on_outputs
from triagate.library import build

MARKUP = "<img src=x onerror=alert(1)><b>"
MANY = [f"class {letter}" for letter in "abcdefghijklmn"]
# Stored with the slices first and the patient's left at low indices, which is not how it is shown.
AFFINE = np.array([[0, 0, 1, 0], [0, 1, 0, 0], [3, 0, 0, 0], [0, 0, 0, 1.0]])


def build_all(make_folder):
    folder = make_folder("bars")
    project = write_project(folder, ('"middle"', f'"{MARKUP}"'), count=600)
    image, volume = 'kind = "image"\nsize = [24, 24]', 'kind = "volume"\ntile = [8, 8, 8]'
    volume += '\npercentiles = [1, 99]\norientation = "file"'
    spots = test_segmentation.built(make_folder("spots"), (24, 24), image, [(24, 24)] * 12)
    labels = np.arange(300) % len(MANY)
    outputs = np.random.default_rng(0).normal(5 * np.eye(len(MANY))[labels])
    return {
        "many": build_on_outputs(
            make_folder("many"), outputs, labels, "classification", "logits", "", MANY
        ),
        "spots": spots,
        "corrected": _to_be_corrected(spots.path.parent),
        "bars": build(*project, folder / "bundle"),
        "value": test_regression.built(make_folder("value"), "mean_variance"),
        "findings": test_multilabel.built(make_folder("findings"), test_multilabel.COUNTED),
        "scan": test_segmentation.built(make_folder("scan"), (8, 8, 8), volume, [(14, 10, 9)] * 12),
    }


def _to_be_corrected(folder):
    text = (folder / "model.toml").read_text().replace('"spots"', '"corrected"')
    (folder / "other.toml").write_text(text.replace("audit_rate = 0", "correct_mask = true"))
    return build(folder / "other.toml", folder / "data.npz", folder / "other")


def nifti(values):
    return nibabel.Nifti1Image(values, AFFINE).to_bytes()
