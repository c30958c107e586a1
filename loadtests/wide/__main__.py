import argparse
import dataclasses
import json
import sys
import tempfile
from pathlib import Path

from loadtests import wide
from loadtests.wide import large, many, small, stored
from loadtests.wide.measure import FLAT, LINEAR, Timings

GROUPS = {
    "small": small.run,
    "radiograph": large.radiograph,
    "ct": large.ct,
    "classes": many.classes,
    "cases": many.cases,
    "images": many.images,
    "sqlite": stored.sqlite,
    "redis": stored.redis,
}
ALLOWED = {LINEAR: 13, FLAT: 2}  # two runs on one machine differ by up to a quarter


def excess(row):
    return (row.growth or 0) / ALLOWED[row.expected]


def worst_first(rows):
    """What failed, then what grows too fast, and then the rest by their time."""

    def badness(row):
        seconds = max((cost.seconds for cost in row.costs.values()), default=0)
        return bool(row.error), max(excess(row), 1), seconds

    return sorted(rows, key=badness, reverse=True)


def table(rows):
    lines = ["| What | Size | Time | CPU | Peak memory | At a tenth | Growth |", "|---" * 7 + "|"]
    for row in rows:
        if row.error:
            lines.append(f"| {row.name} | FAILED at {' '.join(row.error.split())} | | | | | |")
            continue
        *tenth, (size, cost) = row.costs.items()
        cells = [row.name, size, _time(cost.seconds), _time(cost.cpu_seconds), _memory(cost)]
        cells.append("".join(f"{_time(each.seconds)}, {_memory(each)}" for _, each in tenth))
        cells.append(f"{row.growth:.1f}x" + " TOO MUCH" * (excess(row) > 1) if tenth else "")
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def _time(seconds):
    return f"{seconds:.1f} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def _memory(cost):
    return f"{cost.peak_mb:,.0f} MB"


def main():
    parser = argparse.ArgumentParser(
        "python -m loadtests.wide",
        description=wide.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("groups", nargs="*", help=f"Of {', '.join(GROUPS)}. Default: all.")
    parser.add_argument("--quick", action="store_true", help="Tiny sizes: only shows that it runs.")
    parser.add_argument("--json", action="store_true")
    options, timings = parser.parse_args(), Timings()
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"there is no group {unknown.pop()}")
    for name in options.groups or GROUPS:
        with tempfile.TemporaryDirectory() as work:
            GROUPS[name](timings, Path(work), options.quick)
    rows = worst_first(timings.rows.values())
    listed = [dataclasses.asdict(row) | {"growth": row.growth} for row in rows]
    print(json.dumps(listed) if options.json else table(rows))
    sys.exit(any(row.error or (excess(row) > 1 and not options.quick) for row in rows))


if __name__ == "__main__":
    main()
