import math

import numpy as np
import pytest
from msgspec import json

from loadtests import monitoring
from loadtests.simulated_site import Population, Site
from tests.support import bars, real_data, write_project
from triagate.library import build
from triagate.monitor.audits import FALSE_PAUSE_AUDITS, Audits
from triagate.monitor.summary import MONITOR


@pytest.fixture(scope="module")
def healthy(sampled):
    return Population(sampled, *bars(3000, seed=1))


@pytest.fixture(scope="module")
def broken(sampled):
    """The same inputs, with a quarter of the labels changed."""
    images, labels = bars(1000, seed=2)
    return Population(sampled, images, (labels + (np.arange(1000) % 4 == 0)) % 3)


def test_intervals_hold_while_the_audit_rate_moves(sampled, healthy):
    runs = [monitoring.intervals(sampled, healthy, seed, 4000, (0.2, 0.8)) for seed in range(5)]
    assert all(held and width < 0.06 for held, width in runs)


def test_erring_readers_and_clean_traffic_raise_nothing(sampled, healthy):
    assert not monitoring.pauses_with_erring_readers(sampled, healthy, 0, 2000)
    assert monitoring.false_alarms(sampled, healthy, 0, 50_000, interval=10_000) <= 5


def test_a_waiting_dispute_never_looks_better_and_does_not_pause(sampled, broken):
    site = Site(sampled, 0)
    site.send(broken, 1000, 1.0)
    assert math.isnan(site.estimates()[0].coverage.value)
    site.read(rounds=1)
    waiting = site.estimates()[0].accepted_error
    assert not site.summary.pause
    site.read()
    settled = site.estimates()[0].accepted_error
    assert waiting.best == 0
    assert waiting.value == settled.value == pytest.approx(broken.error, abs=0.05)
    assert waiting.high >= settled.high
    assert site.summary.pause


def test_a_cohort_waits_for_its_late_labels(sampled, healthy):
    site = Site(sampled, 0)
    site.send(healthy, 500, 1.0)
    site.read()
    before = site.estimates()[0]
    site.send(healthy, 500, 1.0)
    site.queue = [pair for pair in site.queue if pair[0].result.decision == "accept"][::2]
    site.read()
    assert site.estimates()[0] == before


def test_reads_that_were_not_blind_give_no_figure_but_can_pause(sampled, healthy, broken):
    site = Site(sampled, 0)
    for population in (healthy, broken):
        assert not site.summary.pause
        site.send(population, 500, 1.0)
        site.read(blind=False)
    assert math.isnan(site.estimates()[0].accepted_error.value)
    assert site.summary.pause


def test_where_no_read_can_be_blind_they_all_count(sampled, healthy):
    site = Site(sampled, 0)
    site.summary.blind = False
    site.send(healthy, 500, 1.0)
    site.read(blind=False)
    assert site.estimates()[0].accepted_error.value < 0.1


def test_an_admins_pause_neither_hides_nor_clears_the_audits(sampled, broken):
    site = Site(sampled, 0)
    site.send(broken, 500, 1.0)
    site.read(rounds=1)
    disputes = len(site.summary.audits.places)
    for paused in (True, False, True):
        site.summary.set_paused(paused, "chief")
    assert len(site.summary.audits.places) == disputes > 0
    site.read()
    assert site.summary.pause.by == MONITOR
    site.summary.set_paused(False, "chief")
    assert site.summary.evidence == 0


def test_errors_keep_their_place_when_they_settle_together_or_behind_a_stuck_one():
    def evidence(gap):
        audits = Audits()
        audits.dispute("stuck")
        for number in range(30):
            audits.dispute(str(number))
            for _ in range(gap):
                audits.settle("right", False)
        for number in range(30):
            audits.settle(str(number), True)
        return audits.weigh(0.02)

    assert evidence(99) < 5000 < evidence(9)


def test_disputes_that_nobody_settles_pause_in_the_end(sampled, broken):
    site = Site(sampled, 0)
    site.send(broken, 400, 1.0)
    site.read(rounds=1)
    site.queue.clear()
    assert not site.summary.pause
    site.sent += 4 * 24 * 3600  # a case's number is its time
    site.send(broken, 10, 1.0)
    site.read(rounds=1)
    assert site.summary.pause


def test_a_broken_miss_rate_pauses_though_the_overall_error_holds(tmp_path):
    limits = "max_error = 0.2\nmax_miss_rate = { left = 0.1 }"
    bundle = build(*write_project(tmp_path, ("max_error = 0.05", limits)), tmp_path / "bundle")
    images, labels = bars(2000, seed=3)
    missed = Population(bundle, images, np.where(np.arange(2000) % 8, labels, 0))
    assert missed.error < 0.16
    site = Site(bundle, 0)
    for population in (Population(bundle, images, labels), missed):
        assert not site.summary.pause
        site.send(population, 4000, 0.5)
        site.read()
    assert site.summary.pause
    assert site.summary.audits.weigh(0.2) < 5000


def test_the_summary_stays_small_when_nobody_settles_anything(sampled, broken):
    site = Site(sampled, 0)
    for _ in range(10):
        site.send(broken, 1000, 1.0)
        site.read(rounds=1)
        site.queue.clear()
        site.send(broken, 300, 0.2)
        site.queue.clear()
    assert len(json.encode(site.summary)) < 20_000


def test_real_shifts_are_caught():
    files = real_data("pneumonia.npz"), real_data("adult_xray.npz")
    bundle, healthy, adults, shifted = monitoring.xrays(*files)
    assert all(monitoring.cases_to_alarm(bundle, healthy, adults, n) < 100 for n in range(5))
    delays = [monitoring.audits_to_pause(bundle, healthy, shifted, seed) for seed in range(20)]
    assert np.nanmedian(delays) < 150
    # The healthy cases err at almost the certified rate, where some false pauses are due.
    assert np.isnan(delays).sum() <= 20 * 500 / FALSE_PAUSE_AUDITS
