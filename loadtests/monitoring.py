"""The monitor's promises, by seeded simulation on real data. Readers are simulated from labels.

python -m loadtests.monitoring DATA_FOLDER
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from loadtests.servers import ROOT
from loadtests.simulated_site import Population, Site
from triagate.bundle import open_bundle
from triagate.demo import holdout
from triagate.library import build

XRAY = ROOT / "models" / "chest-xray" / "bundle"


def intervals(bundle, population, seed, cases, rates=(0.05,)):
    """Whether both intervals held the truth at every look, and the wider one's last width."""
    site, held = Site(bundle, seed), True
    for look in range(cases // 1000):
        site.send(population, 1000, rates[look % len(rates)])
        site.read()
        whole = site.estimates()[0]
        pairs = (whole.coverage, population.coverage), (whole.accepted_error, population.error)
        held &= all(found.low <= truth <= found.high for found, truth in pairs)
    return held, max(found.high - found.low for found, _ in pairs)


def pauses_with_erring_readers(bundle, population, seed, audits):
    """Second reads wait for 1,000 cases, and then all come at once."""
    site = Site(bundle, seed, reader_error=0.03)
    while site.audits < audits:
        site.send(population, 1000, 1.0)
        site.read()
    return bool(site.summary.pause)


def false_alarms(bundle, population, seed, cases, interval=100_000):
    site = Site(bundle, seed, false_alarm_cases=interval)
    for _ in range(cases // 1000):
        site.send(population, 1000, 0.0)
        site.queue.clear()
    return site.summary.drift.alarms


def cases_to_alarm(bundle, healthy, shifted, seed):
    site = Site(bundle, seed)
    site.send_rows(healthy, site.random.permutation(len(healthy.results)), 0.0)
    assert not site.summary.drift.alarms
    for count, row in enumerate(site.random.permutation(len(shifted.results)), start=1):
        site.send_rows(shifted, np.array([row]), 0.0)
        if site.summary.drift.alarmed:
            return count
    return np.inf


def audits_to_pause(bundle, healthy, shifted, seed):
    """NaN if the 500 healthy cases before the shift paused it, which is a false pause."""
    site = Site(bundle, seed)
    site.send(healthy, 500, 1.0)
    site.read()
    if site.summary.pause:
        return np.nan
    site.audits = 0
    while not site.summary.pause and site.audits < 5000:
        site.send(shifted, 1, 1.0)
        site.read()
    return site.audits


def xrays(pneumonia, adults):
    """The shipped bundle, and its held-out, adult and shifted populations."""
    bundle, data = open_bundle(XRAY), np.load(pneumonia)
    rows = holdout.chest_xray(data["train_images"]).demo
    return (
        bundle,
        Population(bundle, data["train_images"][rows], data["train_labels"][rows]),
        Population(bundle, np.load(adults)["images"]),
        Population(bundle, data["test_images"], data["test_labels"]),
    )


def main(folder):
    bundle, healthy, adults, shifted = xrays(folder / "pneumonia.npz", folder / "adult_xray.npz")
    delays = [cases_to_alarm(bundle, healthy, adults, seed) for seed in range(20)]
    print(f"Adult X-rays, 20 seeds: alarm after {np.median(delays)} cases, at most {max(delays)}")
    delays = [audits_to_pause(bundle, healthy, shifted, seed) for seed in range(20)]
    print(
        f"Test split ({shifted.error:.1%} error), 20 seeds: paused after {np.nanmedian(delays)} "
        f"audits, at most {np.nanmax(delays)}; {np.isnan(delays).sum()} paused before the shift, "
        f"at {healthy.error:.1%} error",
        flush=True,
    )
    with tempfile.TemporaryDirectory() as temporary:
        toml, data = ROOT / "models" / "blood-cells" / "model.toml", np.load(folder / "blood.npz")
        bundle = build(toml, folder / "blood.npz", Path(temporary, "bundle"), split="val")
        blood = Population(bundle, data["test_images"], data["test_labels"])
        limit = bundle.manifest.spec.policy.max_error
        print(f"Blood: coverage {blood.coverage:.2%}, error {blood.error:.2%} of {limit:.0%}")
        held, widths = zip(*(intervals(bundle, blood, n, 50_000) for n in range(100)), strict=True)
        print(f"Intervals held in {sum(held)} of 100 runs; the widest was {max(widths):.2%}")
        paused = sum(pauses_with_erring_readers(bundle, blood, seed, 5000) for seed in range(20))
        print(f"Readers who err 3%: {paused} pauses in 20 runs of 5,000 audits")
        for runs, cases in ((1, 10**6), (20, 50_000)):
            alarms = sum(false_alarms(bundle, blood, seed, cases) for seed in range(runs))
            print(f"{alarms} false drift alarms in {runs} x {cases:,} cases; 10 are allowed")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
