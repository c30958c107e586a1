import numpy as np
import pytest

from triagate.stats.certify import Risk, best_target, cases_needed, certify, p_value, plan

# The chance of an error at a score s in 0..1, and its mean over the scores under s.
WORLDS = {
    "rising": (lambda s: 0.33 * s**2, lambda s: 0.11 * s**2),
    "just too wrong everywhere": (lambda s: 0.0505 + 0 * s, lambda s: 0.0505),
    "wrong when most sure": (lambda s: 0.12 * (1 - s), lambda s: 0.12 * (1 - s / 2)),
}


def draw(random, count, chance):
    scores = random.random(count)
    return scores, [Risk("error", 0.05, random.random(count) < chance(scores))]


def certified_thresholds(chance, confidence):
    random, found = np.random.default_rng(7), []
    for _ in range(40):
        thresholds = plan(*draw(random, 400, chance), 800, confidence).thresholds
        found += [certify(*draw(random, 800, chance), thresholds, confidence) for _ in range(50)]
    return found


@pytest.mark.parametrize("world", WORLDS)
@pytest.mark.parametrize("confidence", [0.8, 0.95])
def test_the_certificate_breaks_no_more_often_than_its_confidence_allows(world, confidence):
    chance, true_risk = WORLDS[world]
    thresholds = certified_thresholds(chance, confidence)
    broken = [threshold is not None and true_risk(threshold) > 0.05 for threshold in thresholds]
    assert np.mean(broken) <= 1 - confidence


def test_the_planned_start_accepts_most_of_what_could_be():
    possible = (0.05 / 0.11) ** 0.5
    accepted = [threshold or 0 for threshold in certified_thresholds(WORLDS["rising"][0], 0.95)]
    assert np.mean(accepted) > 0.75 * possible


def test_a_few_confident_errors_do_not_end_the_test_of_a_good_model():
    random = np.random.default_rng(0)
    thresholds = plan(*draw(random, 4000, lambda s: 0.01 * (s > 0.5)), 4000, 0.95).thresholds
    scores = np.linspace(0, 1, 4000)
    assert certify(scores, [Risk("error", 0.05, scores < 0.001)], thresholds, 0.95) > 0.99


@pytest.mark.parametrize(
    ("limit", "needed"), [(0.05, (59, 93, 124)), (0.02, (149, 236, 313)), (0.01, (299, 473, 628))]
)
def test_cases_needed_for_none_one_and_two_errors(limit, needed):
    for errors, cases in enumerate(needed):
        assert p_value(errors, cases, limit) <= 0.05 < p_value(errors, cases - 1, limit)
    assert cases_needed(limit, 0.95) == needed[0]
    assert best_target(needed[0], 0.95) <= limit < best_target(needed[0] - 1, 0.95)
    assert cases_needed(limit, 0.95, rate=limit) is None


def test_the_sequence_stops_at_its_first_failure():
    scores = np.repeat([0.1, 0.2, 0.3], [100, 10, 5000])
    risks = [Risk("error", 0.05, scores == 0.2)]
    assert certify(scores, risks, np.array([0.1, 0.2, 0.3]), 0.95) == 0.1
    assert certify(scores, risks, np.array([0.2, 0.3]), 0.95) is None


def test_cases_stopped_by_another_gate_are_no_evidence():
    scores = np.array([0.1] * 58 + [np.nan, np.inf] * 500)
    risks = [Risk("error", 0.05, np.zeros(len(scores), dtype=bool))]
    assert certify(scores, risks, np.array([0.5]), 0.95) is None
