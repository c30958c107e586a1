"""A promotion and a rollback under load drop no request."""

import itertools
import shutil
from functools import partial
from pathlib import Path

from loadtests.hospital.figures import Figure, at_least, holds, none
from loadtests.hospital.people import Told, repeating, until
from loadtests.hospital.reckoning import FAULTS, reckon
from loadtests.hospital.workload import inputs

_CONNECTIONS = 8  # to each replica


async def promote_and_roll_back(bench):
    old, new = bench.models.light, bench.models.successor
    zipped = Path(shutil.make_archive(new.path.with_name("upload"), "zip", new.path))
    stretch, told, numbers = 50 if bench.short else 2000, Told(), itertools.count()
    files, histories = inputs(0.05), []

    async def send(client, history):
        """With no retry. A connection's requests follow each other, so its history has an order."""
        number = next(numbers)
        sent = files[number % len(files)]
        told.note(number, sent, reply := await client.predict(sent.content))
        if reply.status == 200 and history[-1:] != [version := reply.json()["model"]["version"]]:
            history.append(version)

    async def serving(version):
        await until(lambda: all(h[-1:] == [version] for h in histories), f"version {version}")
        goal = len(told.answers) + stretch
        await until(lambda: len(told.answers) >= goal, "answers")

    async def order(request):
        if not 200 <= (reply := await request).status < 300:
            raise RuntimeError(f"An order was refused with {reply.status}: {reply.body}")

    with (
        bench.sites.on_redis(old.path, "--workers", 1) as site,
        site.clients("scanner", "predict") as callers,
        site.clients("operator", "admin") as (first, second),
    ):
        histories += [[] for _ in callers * _CONNECTIONS]
        steps = map(partial, itertools.repeat(send), callers * _CONNECTIONS, histories)
        async with repeating(*steps):
            await serving(old.version)
            zip_type = "Content-Type: application/zip\r\n"
            await order(first.send("POST", "/models", zipped.read_bytes(), zip_type))
            await order(first.post(f"/models/{old.name}/shadow", version=new.version))
            await serving(old.version)
            await order(first.post(f"/models/{old.name}/promote", version=new.version))
            await serving(new.version)
            await order(second.send("POST", f"/models/{old.name}/rollback"))
            await serving(old.version)
        async with site.ledger() as ledger:
            found = await reckon(ledger, told)
    expected = [old.version, new.version, old.version]
    return [
        at_least("Requests answered, with no retry", len(told.answers), 4 * stretch),
        none(f"Requests dropped {dict(told.failures) or ''}", told.failures.total()),
        Figure("Versions in the answers", " > ".join(name[:8] for name in histories[0])),
        holds(
            "Every connection to both replicas saw old, new, old",
            all(history == expected for history in histories),
        ),
        none("Cases lost, duplicated or without their image", sum(found[f] for f in FAULTS)),
    ]
