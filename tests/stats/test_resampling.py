"""A statistic of weighted cases must be that of the cases repeated as often as they were drawn."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from triagate.stats.detection import auroc, fpr_at_95, risk_areas, thresholds
from triagate.stats.planning import best_acceptance
from triagate.stats.reliability import bins_of, calibration_error
from triagate.stats.resampling import RESAMPLES, bootstrap


@pytest.mark.parametrize("digits", [1, 9])
def test_weights_stand_for_repeats(digits):
    random = np.random.default_rng(digits)
    chances = random.random(200).round(digits)
    wrong, scores = random.random(200) < chances**2, np.where(chances > 0.9, np.inf, chances)
    weights = random.poisson(1, (20, 200)).astype(float)
    ours = [
        auroc(scores, wrong, weights),
        fpr_at_95(scores, wrong, weights),
        risk_areas(scores, wrong, weights)[0],
        best_acceptance(scores, wrong, 0.1, weights),
        best_acceptance(scores, wrong, 0.9, weights),
        calibration_error(chances, wrong * 1.0, "quantile", weights),
    ]
    for found, counts in zip(np.transpose(ours), weights.astype(int), strict=True):
        drawn, lost, stated = (each.repeat(counts) for each in (scores, wrong, chances))
        accepted, errors = thresholds(drawn, lost)
        steps = np.arange(1, len(drawn) + 1)
        expected = [
            roc_auc_score(lost, drawn.clip(max=2)),
            np.mean(drawn[lost] <= np.quantile(drawn[~lost], 0.95, method="inverted_cdf")),
            np.mean(np.interp(steps, np.r_[0, accepted], np.r_[0, errors]) / steps),
            *(
                accepted[:-1][(errors <= target * accepted)[:-1]].max(initial=0) / len(drawn)
                for target in (0.1, 0.9)
            ),
            np.abs(np.bincount(bins_of(stated, "quantile"), stated - lost)).sum() / len(drawn),
        ]
        assert found == pytest.approx(expected)


def test_a_patients_cases_are_drawn_together_and_ranked_only_a_few_times():
    patients, calls = np.arange(60_000) // 2 * 7, []
    values = np.random.default_rng(0).normal(size=30_000).repeat(2)

    def statistics(weights):
        calls.append(len(weights))
        assert (weights[:, ::2] == weights[:, 1::2]).all()
        return {"mean": weights @ values / weights.sum(axis=1)}

    figure = bootstrap(statistics, patients)["mean"]
    assert figure.value == pytest.approx(values.mean())
    assert figure.high - figure.low == pytest.approx(2 * 1.96 / 30_000**0.5, rel=0.15)
    assert (sum(calls), len(calls)) == (RESAMPLES + 1, 10)
