"""With one reader no dispute ever settles, and in the end each counts as an error."""

import numpy as np

from loadtests.simulated_site import Population, Site
from tests.support import bars, write_project
from triagate.library import build

LIMITS = "max_error = 0.2\nmax_miss_rate = { left = 0.1 }"


def test_unsettled_disputes_count_as_misses_only_of_the_class_that_was_read(tmp_path):
    bundle = build(*write_project(tmp_path, ("max_error = 0.05", LIMITS)), tmp_path / "bundle")
    images, labels = bars(2000, seed=3)
    eighth, rare = np.arange(2000) % 8 == 0, (labels > 0) | (np.arange(2000) % 10 == 0)
    # Both are well within max_error. The first confuses only the classes that have no limit.
    confused = np.where(eighth & (labels > 0), 3 - labels, labels)
    for truths, pauses in ((confused, False), (np.where(eighth, 0, labels), True)):
        site, population = Site(bundle, 0), Population(bundle, images[rare], truths[rare])
        for _ in range(5):
            site.send(population, 600, 0.5)
            site.read(rounds=1)
            site.queue.clear()
            site.sent += 24 * 3600  # a case's number is its time
        assert bool(site.summary.pause) == pauses
