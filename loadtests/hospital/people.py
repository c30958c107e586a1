"""Callers and reviewers, and all that they were told."""

import asyncio
import itertools
import random
import time
from collections import Counter
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from loadtests.hospital.wire import NO_REPLY
from loadtests.hospital.workload import read_label

_TRY_AGAIN = NO_REPLY, 429, 503
_MOST_SOCKETS = 12_000
_PATIENCE = 120


@dataclass
class Told:
    answers: dict = field(default_factory=dict)  # idempotency key: its input, and the reply's body
    verdicts: list = field(default_factory=list)  # case id, reviewer and label
    retries: int = 0
    contradictions: int = 0  # a key was answered twice, and differently
    failures: Counter = field(default_factory=Counter)  # by status, those that no retry mended

    def note(self, key, sent, reply):
        if reply.status != 200:
            self.failures[reply.status] += 1
        elif (first := self.answers.setdefault(key, (sent, reply.body))[1]) != reply.body:
            self.contradictions += reply._replace(body=first).json() != reply.json()


async def insist(clients, request, told):
    """Try one replica after another, as a client behind a load balancer does."""
    until = time.monotonic() + _PATIENCE
    turns = itertools.cycle(random.sample(clients, len(clients)))
    while True:
        reply = await request(next(turns))
        if reply.status not in _TRY_AGAIN or time.monotonic() > until:
            return reply
        told.retries += 1
        await asyncio.sleep(random.uniform(0, 0.2))


async def call(clients, inputs, numbers, told):
    """Send the next case. One in twenty is sent twice at once, as after a hasty timeout."""
    number = next(numbers)
    key, sent = f"case-{number}", inputs[number % len(inputs)]

    async def once():
        reply = await insist(clients, lambda client: client.predict(sent.content, key), told)
        told.note(key, sent, reply)

    await (once() if number % 20 else asyncio.gather(once(), once()))


async def review(clients, name, told, pause=0.02):
    """Claim a case, look at it and give a verdict."""
    await asyncio.sleep(pause)
    reply = await insist(clients, lambda client: client.send("POST", "/reviews/claim"), told)
    if reply.status == 200:
        claim = reply.json()
        reply = await insist(clients, lambda client: client.send("GET", claim["input"]), told)
    if reply.status == 200:
        label, path = read_label(reply.body), f"/reviews/{claim['case_id']}/verdict"
        reply = await insist(
            clients, lambda client: client.post(path, lease=claim["lease"], label=label), told
        )
    if reply.status == 200:
        told.verdicts.append((claim["case_id"], name, label))
    elif reply.status != 204:
        told.failures[reply.status] += 1


@asynccontextmanager
async def repeating(*steps):
    """Each of `steps` runs over and over during the block, and then finishes its turn."""
    going = True

    async def repeat(step):
        while going:
            await step()

    async with asyncio.TaskGroup() as group:
        for step in steps:
            group.create_task(repeat(step))
        yield
        going = False


async def arrivals(rate, seconds, request):
    """Open loop: `request` starts `rate` times a second, whatever became of the last.

    Returns the rate that was reached, once all have ended.
    """
    began, started, unended = time.monotonic(), 0, set()
    async with asyncio.TaskGroup() as group:
        while (passed := time.monotonic() - began) < seconds:
            # A generator that has fallen behind, or is out of sockets, shows in the rate.
            due = min(int(passed * rate) - started, 1000, _MOST_SOCKETS - len(unended))
            for _ in range(due):
                unended.add(task := group.create_task(request()))
                task.add_done_callback(unended.discard)
            started += due
            await asyncio.sleep(0.002)
    return started / seconds


async def until(condition, what):
    deadline = time.monotonic() + _PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {_PATIENCE} s for {what}.")
        await asyncio.sleep(0.01)
