"""The lines that are parts of the test suite."""

import inspect
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

from loadtests.hospital.figures import Figure, at_least, none
from loadtests.servers import ROOT

STORES = {
    "redis7-server": r"Redis server v=7\.",
    "redis-server": r"Redis server v=8\.",
    "valkey-server": r"Valkey server v=",
}


async def access(bench):
    long = {} if bench.short else {"TRIAGATE_TEST_LONG": "1"}
    return _run("Tests", "tests/api/test_access.py", "tests/privacy", **long)


async def stores(bench):
    chosen = ["tests/store/test_contract.py"] if bench.short else ["-n2", *_mentioning_redis()]
    figures = []
    for program, expected in STORES.items():
        name = _version(program)
        figures.append(Figure(program, name, "", bool(re.match(expected, name))))
        figures += _run("  tests", *chosen, "-p", __name__, REDIS_SERVER=program)
    return figures


def _version(program):
    return " ".join(subprocess.check_output([program, "--version"], text=True).split()[:3])


def pytest_collection_modifyitems(items):
    """As a plugin, this module keeps the tests that name Redis, or whose fixtures do."""

    def uses_redis(item):
        fixtures = [found[-1].func for found in item._fixtureinfo.name2fixturedefs.values()]
        sources = "".join(map(inspect.getsource, [item.function, *fixtures]))
        return "redis" in sources.lower() and "sqlite" not in item.name.partition("[")[2]

    items[:] = filter(uses_redis, items)


def _mentioning_redis():
    """The folders of tests that do, so that the others need not be imported."""
    uses = re.compile(r"\bredis|store_options", re.IGNORECASE)
    files = [file for file in ROOT.glob("tests/*/*.py") if uses.search(file.read_text())]
    return sorted({file.parent for file in files} - {ROOT / "tests/deploy"})


def _run(what, *arguments, **environment):
    """With CI set, so that a test fails, and does not skip, for want of a program."""
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "results.xml")
        command = [sys.executable, "-m", "pytest", "-q", f"--junitxml={results}", *arguments]
        environment = {**os.environ, "CI": "1", **environment}
        run = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
        if run.returncode:
            print(run.stdout[-5000:], run.stderr[-2000:], file=sys.stderr)
        counts = ElementTree.parse(results).find("testsuite").attrib
    failed = int(counts["failures"]) + int(counts["errors"])
    return [
        at_least(f"{what} passed", int(counts["tests"]) - failed - int(counts["skipped"]), 1),
        none(f"{what} failed", failed or int(run.returncode != 0)),
    ]
