import json

import numpy as np
import scipy.special

from loadtests.servers import Triagate
from tests.tasks.problems import build_on_outputs, decide, send_verdict

NAMES = ["effusion", "nodule", "hopeless"]
COUNTED = "operating_points = { effusion = 0.2, nodule = 0.5 }\nmax_error = 0.05\n"


def draw(count, seed):
    random = np.random.default_rng(seed)
    logits = random.normal([-4, -5, 0], [4, 4, 0.2], (count, 3))
    return logits, (random.random(logits.shape) < scipy.special.expit(logits)).astype(float)


def built(folder, policy, logits=None, labels=None):
    data = draw(4500, 0) if logits is None else (logits, labels)
    return build_on_outputs(folder, *data, "multilabel", "logits", policy, NAMES)


def listed(predictions, key):
    return np.array([[name in each[key] for name in NAMES] for each in predictions])


def test_only_the_findings_that_count_are_called_and_certified(tmp_path):
    logits, labels = draw(6000, 1)
    assert not decide(built(tmp_path, "max_error = 0.05"), logits[:200])[2].any()

    bundle = built(tmp_path, COUNTED + "max_miss_rate = { nodule = 0.05 }")
    _, predictions, accepted = decide(bundle, logits)
    called = listed(predictions, "findings")
    assert np.array_equal(called, scipy.special.expit(logits) >= [0.2, 0.5, 2])
    assert accepted.mean() > 0.4
    assert (called != labels)[accepted, :2].any(axis=1).mean() <= 0.05
    assert (accepted & ~called[:, 1])[labels[:, 1] == 1].mean() <= 0.05
    for column in range(2):
        assert listed(predictions, "possible")[labels[:, column] == 1, column].mean() > 0.92


def test_rule_out_accepts_nothing_but_no_finding(tmp_path):
    logits, labels = draw(4000, 1)
    results, predictions, accepted = decide(built(tmp_path, COUNTED + "rule_out = true"), logits)
    assert not listed(predictions, "findings")[accepted].any()
    assert accepted.mean() > 0.4
    assert labels[accepted, :2].any(axis=1).mean() <= 0.05
    assert ["possible_finding"] in [result["reasons"] for result in results]


def test_unknown_labels_are_no_evidence_of_being_right(tmp_path):
    logits, labels = draw(4500, 0)
    labels[labels == 1] = np.nan
    labels[::5] = np.nan
    assert built(tmp_path, COUNTED, logits, labels).manifest.certificate.threshold is None


def test_a_case_takes_a_list_of_findings_as_its_verdict(tmp_path):
    with Triagate([built(tmp_path, COUNTED).path], tmp_path / "state", "--workers", 1) as server:
        unclear = json.dumps([-1, 0.1, 0])
        assert send_verdict(server, unclear, findings=["Nodule"])[1]["findings"] == ["nodule"]
        assert send_verdict(server, unclear, findings=[])[1]["findings"] == []
