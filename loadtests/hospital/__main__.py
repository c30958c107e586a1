"""Run the service as a hospital would, and break it: python -m loadtests.hospital [CHECK...]

Prints a table of figures, and exits with 1 if one misses its target.
"""

import argparse
import resource
import shutil
import sys
import tempfile
import time
import traceback
from pathlib import Path
from typing import NamedTuple

import uvloop

from loadtests.hospital import faults, lifecycle, pressure, suites
from loadtests.hospital.figures import holds, report
from loadtests.hospital.site import Sites
from loadtests.hospital.workload import Models

CHECKS = {
    "redis": (1, "Kills: two replicas, Redis and S3", faults.on_redis),
    "sqlite": (1, "Kills: one replica on SQLite", faults.on_sqlite),
    "corrupt": (2, "2% corrupt files", pressure.corrupt),
    "overload": (2, "Five times capacity, 1 GFLOP a case", pressure.overload_heavy),
    "overload-light": (2, "Overload, almost no work a case", pressure.overload_light),
    "soak": (2, "Soak: two replicas, with reviewers", pressure.soak),
    "access": (3, "Access and privacy", suites.access),
    "lifecycle": (4, "Promotion and rollback on two replicas", lifecycle.promote_and_roll_back),
    "stores": (5, "Redis 7, Redis 8 and Valkey", suites.stores),
}


class Bench(NamedTuple):
    sites: Sites
    models: Models
    short: bool


def main():
    known = [*"12345", *CHECKS]
    parser = argparse.ArgumentParser("python -m loadtests.hospital", description=__doc__)
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=f"of {', '.join(known)}")
    parser.add_argument("--skip", nargs="+", default=[], choices=known, metavar="CHECK")
    parser.add_argument("--short", action="store_true", help="small, and no rate is judged")
    options = parser.parse_args()
    if unknown := set(options.checks) - set(known):
        parser.error(f"no such check: {', '.join(unknown)}")

    # Under overload, each waiting request holds a socket.
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 2**16), most))
    folder, sections = Path(tempfile.mkdtemp(prefix="triagate-hospital-")), {}
    with Sites(folder) as sites:
        bench = Bench(sites, Models(folder), options.short)
        for name, (line, title, check) in CHECKS.items():
            names = {name, str(line)}
            if names & set(options.checks or known) and not names & set(options.skip):
                sections[f"{line}. {title}"] = _run(name, check, bench)
    if missed := report(sections):
        print(f"The servers' logs and stores are in {folder}")
    else:
        shutil.rmtree(folder)
    return missed


def _run(name, check, bench):
    began = time.monotonic()
    try:
        return uvloop.run(check(bench))
    except Exception:
        traceback.print_exc()
        return [holds("Ran to its end", False)]
    finally:
        print(f"{name}: {time.monotonic() - began:.0f} s", file=sys.stderr, flush=True)


if __name__ == "__main__":
    sys.exit(main())
