import math

import numpy as np
import pytest
from scipy import stats

from triagate.stats.alarms import DRIFT_BETS, after_audits, binned, shift, watch
from triagate.stats.sequence import coverage_floor, weighted_rate

CHANCES = np.array([0.05, 1.0])


def test_a_weighted_interval_holds_at_every_look_and_an_unweighted_rate_is_far_off():
    random, shares, rates = np.random.default_rng(0), np.array([0.9, 0.1]), np.array([0.02, 0.3])
    labelled = random.binomial(1000, shares * CHANCES, (200, 30, 2))
    hits = random.binomial(labelled, rates)
    hits, misses = hits.cumsum(axis=1), (labelled - hits).cumsum(axis=1)
    found, truth = weighted_rate(hits, misses, 0 * hits, CHANCES, 0.05), shares @ rates
    assert ((found.low <= truth) & (truth <= found.high)).all(axis=1).mean() >= 0.95
    assert found.value[:, -1].mean() == pytest.approx(truth, abs=0.001)
    assert (found.high - found.low)[:, -1].max() < 0.04
    assert hits.sum() / (hits + misses).sum() > 3 * truth


def test_no_labels_say_nothing_and_missing_ones_widen_both_ends():
    counts = np.array([[[0], [20], [20]], [[0], [180], [180]], [[0], [0], [20]]], float)
    found = weighted_rate(*counts, np.ones(1), 1.0)
    assert math.isnan(found.value[0])
    assert (found.low[0], found.high[0]) == (0, 1)
    exact = stats.binomtest(20, 200).proportion_ci()
    assert found.low[2] < found.low[1] < exact.low < exact.high < found.high[1] < found.high[2]


@pytest.mark.parametrize(("coverage", "cases"), [(0.95, 200), (0.9, 1000), (0.99, 5000)])
def test_the_coverage_floor_is_a_low_quantile_of_the_beta_distribution(coverage, cases):
    rank = math.ceil((cases + 1) * coverage)
    assert 0.002 < stats.beta.cdf(coverage_floor(coverage, cases), rank, cases + 1 - rank) < 0.015


@pytest.mark.parametrize("draw", [np.random.Generator.normal, np.random.Generator.poisson])
def test_a_small_reference_gives_no_more_false_alarms_than_stated(draw):
    random, alarms = np.random.default_rng(0), 0
    for _ in range(200):
        edges, counts = binned(np.sort(draw(random, size=50)))
        bins = np.searchsorted(edges, draw(random, size=1000))
        seen = watch(counts, np.full(DRIFT_BETS, -700.0), bins, random.random(1000))
        alarms += seen.evidence.max() >= math.log(20_000)
    assert alarms <= 200 * 1000 / 20_000


def test_pages_do_not_matter_and_a_long_quiet_spell_does_not_deafen():
    random = np.random.default_rng(0)
    edges, counts = binned(np.sort(random.normal(size=500)))
    values = np.r_[random.normal(size=50_000), random.normal(1.5, size=100)]
    bins, luck = np.searchsorted(edges, values), random.random(len(values))
    start = np.full(DRIFT_BETS, -700.0)
    whole, first = watch(counts, start, bins, luck), watch(counts, start, bins[:77], luck[:77])
    rest = watch(first.counts, first.log_r, bins[77:], luck[77:])
    assert rest.evidence == pytest.approx(whole.evidence[77:], abs=1e-6)
    assert whole.evidence[50_000] < math.log(500_000) < whole.evidence[50_050]


def test_a_run_of_audits_in_closed_form_is_the_recursion():
    worse, expected = np.array([2, 4, 8]) * 0.02, np.zeros(3)
    worse /= 0.98 + worse
    for wrong in [0] * 40 + [1]:
        expected = (expected + 1) * (worse / 0.02 if wrong else (1 - worse) / 0.98)
    assert after_audits(np.zeros(3), 40, True, 0.02) == pytest.approx(expected)


def test_the_effect_size_is_the_kolmogorov_smirnov_distance():
    one, other = np.array([5, 3, 2]), np.array([2, 6, 12])
    samples = (np.repeat(range(3), counts) for counts in (one, other))
    assert shift(one, other) == pytest.approx(stats.ks_2samp(*samples).statistic)
