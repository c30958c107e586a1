import hashlib

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from triagate.stats.guard import fit_guard
from triagate.stats.split import split_by_patient


def test_the_guard_costs_about_one_percent_even_with_more_features_than_cases():
    random, costs = np.random.default_rng(0), []
    for _ in range(8):
        hidden = random.normal(size=(3000, 20)) @ random.normal(size=(20, 300))
        hidden += random.normal(size=hidden.shape)
        outline = random.normal(size=(3000, 5)) * [1, 10, 100, 0.01, 0]
        guard = fit_guard(hidden[:200], outline[:200])
        costs.append(np.mean(guard.familiar.distance(hidden[200:], outline[200:]) > guard.cutoff))
        assert (guard.familiar.distance(hidden + 5, outline) > guard.cutoff).all()
        shifted = outline + np.array([0, 0, 0, 0.2, 0])
        assert (guard.familiar.distance(hidden, shifted) > guard.cutoff).all()
    assert 0.002 < np.mean(costs) < 0.02


def test_with_few_cases_the_guard_takes_the_largest_distance_and_states_its_cost():
    features = np.random.default_rng(0).normal(size=(39, 4))
    guard = fit_guard(features, features)
    assert (guard.cutoff, guard.cost) == (guard.distances.max(), 1 / 40)


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 200)), min_size=1), st.randoms())
def test_the_split_repeats_no_patient_or_case_and_ignores_row_order(cases, random):
    def chosen(cases):
        digests = [hashlib.sha256(bytes([content])).digest() for _, content in cases]
        split = split_by_patient([f"p{patient}" for patient, _ in cases], digests)
        return [[cases[row] for row in rows] for rows in (split.tuning, split.certification)]

    tuning, certification = chosen(cases)
    for column in zip(*tuning, *certification, strict=True):
        assert len(set(column)) == len(column)
    again = chosen(random.sample(cases, len(cases)))
    assert [content for _, content in again[1]] == [content for _, content in certification]
