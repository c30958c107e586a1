import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.calibration import calibration_curve

from triagate.stats.detection import auroc, fpr_at_95, risk_areas
from triagate.stats.intervals import share
from triagate.stats.reliability import calibration_error, surprise

# Few values, so that there are ties, and among them certainty either way.
PAIRS = st.lists(st.tuples(st.sampled_from([0, 0.13, 0.5, 0.87, 1]), st.booleans()), min_size=2)


@given(PAIRS)
def test_auroc_and_log_loss_agree_with_scikit_learn(pairs):
    chances, truth = (np.array(column) for column in zip(*pairs, strict=True))
    chances = chances.astype(float)
    if len(set(truth)) == 1:
        assert math.isnan(auroc(chances, truth))
    else:
        assert auroc(chances, truth) == pytest.approx(metrics.roc_auc_score(truth, chances))
    expected = metrics.log_loss(truth, chances, labels=[False, True])
    assert surprise(np.where(truth, chances, 1 - chances)).mean() == pytest.approx(expected)


@given(PAIRS, st.randoms())
def test_risk_areas_ignore_the_order_of_ties(pairs, random):
    def areas(pairs):
        return risk_areas(*(np.array(column) for column in zip(*pairs, strict=True)))

    assert areas(pairs) == pytest.approx(areas(random.sample(pairs, len(pairs))))


def test_risk_areas_in_closed_form():
    random = np.random.default_rng(0)
    scores = random.random(300)
    wrong = random.random(300) < scores / 2
    aurc, augrc = risk_areas(scores, wrong)
    assert aurc == pytest.approx((wrong[scores.argsort()].cumsum() / np.arange(1, 301)).mean())
    error, detection = wrong.mean(), metrics.roc_auc_score(wrong, scores)
    assert augrc == pytest.approx((1 - detection) * error * (1 - error) + error**2 / 2)


@pytest.mark.parametrize(("binning", "strategy"), [("fixed", "uniform"), ("quantile", "quantile")])
def test_calibration_error_agrees_with_scikit_learns_bins(binning, strategy):
    random = np.random.default_rng(0)
    # As many in each bin, so that the bins' plain mean is their weighted one.
    forecasts = (np.arange(1500) // 100 + random.uniform(0.1, 0.9, 1500)) / 15
    forecasts[[0, -1]] = 0, 1
    outcomes = (random.random(1500) < forecasts**2).astype(float)
    observed, stated = calibration_curve(outcomes, forecasts, n_bins=15, strategy=strategy)
    expected = np.abs(observed - stated).mean()
    assert calibration_error(forecasts, outcomes, binning) == pytest.approx(expected)


def test_strangers_that_pass_a_threshold_for_95_percent():
    scores, strange = np.r_[np.arange(1.0, 101), 90, 95, 96, np.inf], np.arange(104) >= 100
    assert fpr_at_95(scores, strange) == 0.5


@pytest.mark.parametrize("hits", [0, 3, 40])
def test_a_share_is_clopper_pearsons_and_repeats_of_a_patient_add_nothing(hits):
    flags, expected = np.arange(40) < hits, binomtest(hits, 40).proportion_ci()
    for times in (1, 5):
        figure = share(flags.repeat(times), np.arange(40).repeat(times))
        assert (figure.low, figure.high) == pytest.approx(tuple(expected))
