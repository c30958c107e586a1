"""Time Triagate beside hand-tuned peers. Exits with 1 if a target or a quality check is missed.

Needs wrk, setsid and redis-server on PATH. The first run downloads ResNet-18 and trains on it.
"""

import argparse
import json
import shutil
import signal
import sys
from dataclasses import asdict
from pathlib import Path

from loadtests.benchmark import report
from loadtests.benchmark.arena import Arena
from loadtests.benchmark.contests import CONTESTS
from loadtests.benchmark.figures import Check, Outcome
from loadtests.load import LoadFailed
from loadtests.workloads.bundles import Bundles
from loadtests.workloads.workload import catalogue


def parse():
    parser = argparse.ArgumentParser("python -m loadtests.benchmark", description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", help=f"of {', '.join(CONTESTS)}; default: all")
    data = "holds blood.npz, pneumonia.npz, xray_full_size/ and dicom/RG1_J2KI.dcm"
    add("--data", type=Path, required=True, help=data)
    cache = Path.home() / ".cache" / "triagate-benchmark"
    add("--cache", type=Path, default=cache, help="for trained models; default: %(default)s")
    add("--reuse", action="store_true", help="keep the last run's bundles and peer tuning")
    add("--targets-only", action="store_true", help="leave out the servers that explain the gain")
    add("--rounds", type=int, default=3, help="default: %(default)s")
    add("--seconds", type=int, default=4, help="of each server in a round; default: %(default)s")
    add("--json", type=Path, metavar="FILE", help="also write every figure there")
    options = parser.parse_intermixed_args()
    if unknown := set(options.workloads) - set(CONTESTS):
        parser.error(f"no workload is named {', '.join(sorted(unknown))}")
    if missing := [name for name in ("wrk", "setsid", "redis-server") if not shutil.which(name)]:
        parser.error(f"install {', '.join(missing)}")
    if not (options.data / "blood.npz").exists():
        parser.error(f"--data is a folder that {data}")
    return options


def run(contest, workload, bundles, options):
    try:
        with Arena(workload, bundles, options) as arena:
            outcome = contest(arena)
    except LoadFailed as error:
        outcome = Outcome([], [Check(str(error), holds=False)])
    outcome.quality = bundles.quality
    return outcome


def main():
    options = parse()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    workloads = catalogue(options.data.resolve(), options.cache.resolve())
    bundles, outcomes = {}, {}
    for name in options.workloads or CONTESTS:
        contest, workload = CONTESTS[name]
        if workload not in bundles:
            folder = options.cache.resolve() / "bundles" / workload
            if not options.reuse:
                shutil.rmtree(folder, ignore_errors=True)
            bundles[workload] = Bundles(workloads[workload], folder)
        outcomes[name] = run(contest, workloads[workload], bundles[workload], options)
        print(report.details(name, outcomes[name]), flush=True)
    print(report.summary(outcomes))
    if options.json:
        figures = {name: asdict(each) | {"passes": each.passes} for name, each in outcomes.items()}
        options.json.write_text(json.dumps(figures, indent=2))
    sys.exit(0 if all(outcome.passes for outcome in outcomes.values()) else 1)


if __name__ == "__main__":
    main()
