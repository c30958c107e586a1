"""Wall time, processor time and peak memory, of a command, a server or this process."""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

LINEAR, FLAT = 10, 1  # the growth that is expected for ten times the input


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_mb: float


@dataclass
class Row:
    """One thing that is timed, at one size or at two."""

    name: str
    expected: int
    costs: dict[str, Cost] = field(default_factory=dict)  # by size, the smaller first
    error: str | None = None

    @property
    def growth(self):
        seconds = [cost.seconds for cost in self.costs.values()]
        return seconds[1] / seconds[0] if len(seconds) == 2 else None


class Timings:
    """The rows so far. What fails is noted, and the run goes on."""

    def __init__(self):
        self.rows = {}

    def note(self, name, size, measure, *arguments, expected=LINEAR, **options):
        row = self.rows.setdefault(name, Row(name, expected))
        try:
            cost = row.costs[size] = measure(*arguments, **options)
        except Exception as error:
            cost = row.error = f"{size}: {type(error).__name__}: {error}"
        print(f"{name}, {size}: {cost}", file=sys.stderr, flush=True)


def command(*arguments):
    """`triagate ARGUMENTS` in a new process, with its start-up."""
    with tempfile.TemporaryFile("w+") as errors:
        began, peak = time.perf_counter(), 0.0
        line = [sys.executable, "-m", "triagate", *map(str, arguments)]
        process = subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=errors)
        # The peak that wait4 reports would include this process's own, which a child inherits.
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            peak = max(peak, _peak_mb(process.pid))
            time.sleep(0.005)
        seconds, (_, status, usage) = time.perf_counter() - began, ended
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            errors.seek(0)
            raise RuntimeError(errors.read()[-500:] or f"exit status {process.returncode}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, peak)


def call(action, server=None, repeats=1):
    """The median call, and what it cost `server` with its workers, or else this process."""
    family = [psutil.Process(server.process.pid if server else None)]
    family += server.children() if server else []
    for process in family:
        Path(f"/proc/{process.pid}/clear_refs").write_text("5")  # resets its peak memory
    times, before = [], _cpu_seconds(family)
    for _ in range(repeats):
        began = time.perf_counter()
        action()
        times.append(time.perf_counter() - began)
    cpu = (_cpu_seconds(family) - before) / repeats
    return Cost(statistics.median(times), cpu, sum(_peak_mb(each.pid) for each in family))


def start(server):
    """Starts it, and leaves it running."""
    server.start()
    family = [psutil.Process(server.process.pid), *server.children()]
    peak = sum(_peak_mb(each.pid) for each in family)
    return Cost(server.start_seconds, _cpu_seconds(family), peak)


def wait_until(condition, seconds=300, pause=0.005):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"not done after {seconds} s")
        time.sleep(pause)


def _cpu_seconds(family):
    return sum(sum(process.cpu_times()[:2]) for process in family)


def _peak_mb(pid):
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text()):
            return int(found[1]) * 1024 / 1e6
    return 0.0
