import math

import numpy as np
import pytest
import scipy.special
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from mapie.classification import SplitConformalClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

from triagate.stats.conformal import conformal_cutoff
from triagate.tasks import Calibration, task_for


@pytest.fixture(scope="module")
def fitted():
    rows, labels = make_classification(2000, n_informative=6, n_classes=3, random_state=0)
    return LogisticRegression(alpha=1e-4).fit(rows[:100], labels[:100]), rows[100:], labels[100:]


@given(arrays(np.float32, (4, 5, 3), elements=st.floats(-1e4, 1e4, width=32)))
def test_the_decomposition_agrees_with_scipy(bundle, logits):
    task = task_for(bundle.manifest.spec)
    estimate = task.estimate(task.tally(logits[:, :2]) + task.tally(logits[:, 2:]))
    passes = scipy.special.softmax(logits.astype(float), axis=2)
    assert estimate.total == pytest.approx(scipy.stats.entropy(passes.mean(1), axis=1), abs=1e-9)
    assert estimate.aleatoric == pytest.approx(
        scipy.stats.entropy(passes, axis=2).mean(1), abs=1e-9
    )
    assert estimate.aleatoric + estimate.epistemic == pytest.approx(estimate.total)
    assert (estimate.epistemic >= 0).all()


def test_temperature_agrees_with_scikit_learn(bundle, fitted):
    model, rows, labels = fitted
    oracle = CalibratedClassifierCV(FrozenEstimator(model), method="temperature").fit(rows, labels)
    logits = model.decision_function(rows)
    temperature = task_for(bundle.manifest.spec).tune(logits[:, None], list(labels)).temperature
    ours = scipy.special.softmax(logits / temperature, axis=1)
    assert ours == pytest.approx(oracle.predict_proba(rows), abs=1e-4)


@pytest.mark.parametrize("coverage", [0.8, 0.9, 0.95, 0.99])
@pytest.mark.parametrize("count", [199, 500, 777])
def test_sets_agree_with_mapie(bundle, fitted, coverage, count):
    model, rows, labels = fitted
    oracle = SplitConformalClassifier(model, coverage, conformity_score="lac", prefit=True)
    expected = oracle.conformalize(rows[:count], labels[:count]).predict_set(rows[count:])[1][
        ..., 0
    ]
    expected[np.arange(len(expected)), model.predict(rows[count:])] = True

    spec = bundle.manifest.spec
    spec = spec.model_copy(update={"policy": spec.policy.model_copy(update={"coverage": coverage})})
    task, logits = task_for(spec), model.decision_function(rows)[:, None]
    measures = task.measure(task.estimate(task.tally(logits[:count])), [], labels[:count])
    task = task_for(spec, Calibration(cutoffs=task.conform(measures)))
    predictions = task.predictions(task.estimate(task.tally(logits[count:])), [])
    ours = [[name in prediction["set"] for name in spec.classes] for prediction, _ in predictions]
    assert ours == expected.tolist()


def test_the_conformal_rank_is_exact():
    assert conformal_cutoff(np.arange(1.0, 100), 0.07) == 7  # 100 x 0.07 is above 7 in floats
    assert conformal_cutoff(np.arange(1.0, 20), 0.95) == 19
    assert conformal_cutoff(np.arange(1.0, 19), 0.95) == math.inf
