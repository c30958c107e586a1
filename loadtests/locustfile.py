"""Steady arrivals, and reviewers who work the queue, on your own deployment.

docs/deployment.md has the command. The verdicts are made up, so three guards keep them from real
cases: the keys must be named for a load test, the model must hold no one else's cases, and each
claimed case must be one that the load test's own key sent.
"""

import itertools
import logging
import os
import time
import uuid
from pathlib import Path

import gevent
import gevent.pool
from locust import FastHttpUser, constant, events, task
from locust.clients import HttpSession
from locust.event import EventHook
from locust.exception import StopUser

PREFIX = "loadtest"
SENDER = os.environ.get("TRIAGATE_LOAD_KEY", "")
READERS = os.environ.get("TRIAGATE_LOAD_REVIEW_KEYS", "").split(",")
_MOST_IN_FLIGHT = 2000
_readers = itertools.cycle(READERS)


@events.init_command_line_parser.add_listener
def add_options(parser):
    parser.add_argument("--files", default="", help="A folder of inputs, one case each")
    parser.add_argument("--model", default="", help="A model that has no real cases")
    parser.add_argument("--rate", type=float, default=10, help="Cases a second")
    parser.add_argument("--read-seconds", type=float, default=5, help="A reviewer's time on a case")


def bearer(key):
    return {"Authorization": f"Bearer {key.strip()}"}


def objection(user):
    """Why this run must not start, if it must not."""
    options = user.environment.parsed_options
    if not (options.model and options.files and options.rate > 0 and inputs(options)):
        return "Give --model, a --rate above 0, and as --files a folder with inputs."
    http = HttpSession(user.host, EventHook(), None)  # left out of the statistics
    for key, role in [(SENDER, "predict"), *((key, "review") for key in READERS)]:
        reply = http.get("/me", headers=bearer(key))
        who = reply.json() if reply.status_code == 200 else {}
        if not who.get("name", "").startswith(PREFIX) or who["roles"] != [role]:
            return (
                f"TRIAGATE_LOAD_KEY and TRIAGATE_LOAD_REVIEW_KEYS take keys named {PREFIX}..., "
                f"with only the role predict or review. /me gave {reply.status_code}: {who}"
            )
    query = {"model": options.model, "limit": 200}
    listing = http.get("/cases", params=query, headers=bearer(READERS[0]))
    if listing.status_code != 200:
        return f"Cannot list the cases of {options.model}: {listing.status_code}."
    for case in listing.json()["cases"]:
        if http.get(f"/cases/{case['case_id']}", headers=bearer(SENDER)).status_code != 200:
            return (
                f"{options.model} has cases from another caller. Test a copy, under another name."
            )
    return None


def inputs(options):
    return [file for file in sorted(Path(options.files).glob("*")) if file.is_file()]


class Guarded(FastHttpUser):
    abstract = True
    concurrency = _MOST_IN_FLIGHT
    insecure = False  # Locust's default would send the keys to any certificate

    def on_start(self):
        self.options = self.environment.parsed_options
        try:
            reason = objection(self)
        except Exception as error:  # Locust would log it, and run the tasks all the same
            reason = f"The checks before the run failed: {error!r}"
        if reason:
            self.stop_run(reason)

    def stop_run(self, reason):
        logging.error("Stopping. %s", reason)
        self.environment.process_exit_code = 1
        gevent.spawn(self.environment.runner.quit)
        raise StopUser


class Arrivals(Guarded):
    """Cases come on time whether or not the last was answered, as they do from scanners."""

    fixed_count = 1

    @task
    def send(self):
        files = itertools.cycle([file.read_bytes() for file in inputs(self.options)])
        began, in_flight = time.monotonic(), gevent.pool.Pool(_MOST_IN_FLIGHT)
        try:
            for number, content in enumerate(files):
                gevent.sleep(max(began + number / self.options.rate - time.monotonic(), 0))
                in_flight.spawn(self.predict, content)
        finally:
            in_flight.kill()

    def predict(self, content):
        headers = bearer(SENDER) | {
            "Idempotency-Key": str(uuid.uuid4()),
            "Content-Type": "application/octet-stream",
        }
        path = f"/predict?model={self.options.model}"
        self.client.post(path, data=content, headers=headers, name="/predict")


class Reviewer(Guarded):
    wait_time = constant(0.2)

    def on_start(self):
        super().on_start()
        self.headers = bearer(next(_readers))

    @task
    def review(self):
        path = f"/reviews/claim?model={self.options.model}"
        claimed = self.client.post(path, headers=self.headers, name="/reviews/claim")
        if claimed.status_code != 200:
            return
        claim = claimed.json()
        # A caller sees only its own cases.
        own = self.client.get(
            f"/cases/{claim['case_id']}", headers=bearer(SENDER), name="/cases/ID"
        )
        if own.status_code != 200:
            self.act(claim, "release")
            if own.status_code == 404:
                self.stop_run("The queue held a case from another caller. It was put back.")
            return
        self.client.get(claim["input"], headers=self.headers, name="/cases/ID/input")
        gevent.sleep(self.options.read_seconds)
        # It agrees with the model, since random verdicts would rightly have the model paused.
        said = own.json()["prediction"] or {}
        answer = {key: said[key] for key in ("label", "value", "findings") if key in said}
        self.act(claim, "verdict", note="Load test", **answer or {"outcome": "cannot_tell"})

    def act(self, claim, action, **fields):
        path, body = f"/reviews/{claim['case_id']}/{action}", {"lease": claim["lease"], **fields}
        self.client.post(path, json=body, headers=dict(self.headers), name=f"/reviews/ID/{action}")
