"""Which cases a ladder lets go, on made-up tuning results."""

from dataclasses import replace

import numpy as np

from triagate.build.stopping import Costs, Rung, ladders

SCORES = np.geomspace(1e-4, 0.5, 1000)
THRESHOLD = 0.1
THRESHOLDS = THRESHOLD * np.array([0.7, 1, 1.4])
FULL = Rung(20, "float32", SCORES, SCORES, np.ones(1000, bool), np.zeros(1000))


def first_stage(by_score=True, **changes):
    return ladders([replace(FULL, **changes)], FULL, THRESHOLDS, by_score)[1].stages[0]


def test_no_case_leaves_for_review_on_few_passes_or_under_another_rule():
    for stage in (first_stage(passes=4), first_stage(passes=10, by_score=False)):
        assert not stage.settled
        assert stage.stop <= THRESHOLD / 2
    assert first_stage(passes=6).stop == 0.5


def test_a_stage_stops_short_of_the_answers_that_it_would_change():
    changed = np.isin(np.arange(1000), [100, 900, 950, 990])
    assert first_stage(passes=6, regret=changed / 2).stop == SCORES[949]
    assert first_stage(passes=6, regret=changed / 10).stop == 0.5  # they were toss-ups


def test_scores_that_cross_the_threshold_both_ways_do_not_cancel():
    noise = np.random.default_rng(0).normal(size=1000)
    assert first_stage(precision="int8", scores=SCORES * np.exp(0.1 * noise)).stop == 0.5
    assert first_stage(precision="int8", scores=SCORES * np.exp(noise)).stop < THRESHOLD


def test_no_case_leaves_where_nothing_can_be_certified():
    assert {len(fit.stages) for fit in ladders([FULL], FULL, np.array([-np.inf]), False)} == {1}


def test_a_precision_that_shifts_every_score_leaves_the_threshold_to_float32():
    assert first_stage(precision="int8").stop == 0.5
    assert first_stage(precision="int8", scores=2 * SCORES).stop < 2 * THRESHOLD


def test_a_change_of_precision_pays_for_the_passes_again():
    rung = replace(FULL, passes=2, precision="int8", agreed=np.arange(1000) < 500)
    costs = Costs({("int8", 2): 1, ("float32", 20): 20}, stage=0)
    assert ladders([rung], FULL, THRESHOLDS, True)[1].cost(costs) == 1 + 20 / 2
