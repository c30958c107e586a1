"""Closed-loop load from wrk, which leaves the cores to the server."""

import json
import os
import subprocess
from pathlib import Path

# Or wrk maps new memory for each large request, at the expense of whichever server it loads.
_ENVIRONMENT = os.environ | dict.fromkeys(
    ["MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"], str(2**25)
)


class LoadFailed(RuntimeError):
    pass


def run_load(server, folder, connections, seconds):
    """Post the numbered files of `folder`. A run with any reply but 200 is no measurement."""
    headers = [part for item in server.headers.items() for part in ("-H", ": ".join(item))]
    script, count = Path(__file__).with_name("post.lua"), len(list(folder.iterdir()))
    options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "60s", "-s", script]
    command = ["wrk", *options, *headers, f"{server.url}/predict", "--", folder, str(count)]
    done = subprocess.run(command, capture_output=True, text=True, check=True, env=_ENVIRONMENT)
    result = json.loads(done.stdout.splitlines()[-1])
    if result["failed"] or not result["answered"]:
        raise LoadFailed(
            f"{type(server).__name__} failed {result['failed']} requests, and sent "
            f"{result['answered']} replies"
        )
    return result
