"""Closed-loop load from wrk, which leaves the cores to the server."""

import json
import subprocess
from pathlib import Path


class LoadFailed(RuntimeError):
    pass


def run_load(server, folder, connections, seconds):
    """Post the numbered files of `folder`. A run with any reply but 200 is no measurement."""
    headers = [part for item in server.headers.items() for part in ("-H", ": ".join(item))]
    script, count = Path(__file__).with_name("post.lua"), len(list(folder.iterdir()))
    options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "60s", "-s", script]
    command = ["wrk", *options, *headers, f"{server.url}/predict", "--", folder, str(count)]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    result = json.loads(output.splitlines()[-1])
    if result["failed"] or not result["answered"]:
        raise LoadFailed(
            f"{type(server).__name__} failed {result['failed']} requests, and sent "
            f"{result['answered']} replies"
        )
    return result
