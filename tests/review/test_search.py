"""The short cuts of a search must find what a look at every case finds."""

import asyncio
import random
import time
from itertools import product

from msgspec.structs import replace

from tests.review.made import new_case
from triagate.cases import Case, Lease, ModelId, Priority, Result, Uncertainty
from triagate.review import search
from triagate.review.ledger import open_ledger
from triagate.store import archive, base

HOUR = 3600


def test_search_agrees_with_a_full_scan(any_redis_url, tmp_path, monkeypatch):
    for name, value in {"_PAGE": 4, "_PAGES_A_CALL": 3, "_LOADS_A_CALL": 5}.items():
        monkeypatch.setattr(search, name, value)
    draw, start, made = random.Random(0), time.time() - 200 * HOUR, []
    for number in range(200):
        decision = draw.choice(["accept", "review"])
        model = ModelId(draw.choice(["bars", "dots"]), "1")
        result = Result(model, decision, [], None, Uncertainty(0, 0, 0), 1, 0, 0)
        made.append(
            Case(
                id=f"{draw.getrandbits(128):032x}",
                caller="ward",
                created_at=start + number * HOUR + draw.uniform(-100, 100),
                digest="",
                result=result,
                audit=False,
                audit_rate=0,
                priority=Priority(deadline=start + 150 * HOUR),  # which makes many ties
                lease=Lease("t", "ann", start + draw.choice([0, 300]) * HOUR),
                settled=decision == "review" and (number < 90 or draw.random() < 0.5),
            )
        )

    async def everything(ledger, query):
        found, cursor = await search.search(ledger, query, lambda _: True, None, 7)
        while cursor:
            more, cursor = await search.search(ledger, query, lambda _: True, cursor, 7)
            found += more
        return [case.id for case in found]

    async def run():
        async with open_ledger(tmp_path, any_redis_url) as ledger:
            await asyncio.gather(*(ledger.add(case, {}) for case in made))
            states, moments = [None, "accepted", "queued", "claimed", "reviewed"], [0, 60, 140, 300]
            by_due = sorted(made, key=lambda case: (case.due_at, case.id))
            for name, state, since, until in product([None, "dots"], states, moments[:2], moments):
                query = search.Query(name, state, None, start + since * HOUR, start + until * HOUR)
                assert await everything(ledger, query) == [
                    case.id
                    for case in (by_due if state in ("queued", "claimed") else made)[::-1]
                    if name in (None, case.result.model.name)
                    if query.since <= case.created_at < query.until
                    if state in (None, case.state(time.time()))
                ]

    asyncio.run(run())


def test_a_search_by_date_leaves_the_rest_of_the_archive_alone(tmp_path, monkeypatch):
    for module in (archive, base):
        monkeypatch.setattr(module, "SEGMENT", 20)
    monkeypatch.setattr(search, "_PAGE", 5)
    made = [replace(new_case("accept"), created_at=(1 + number) * HOUR) for number in range(400)]

    async def run():
        async with open_ledger(tmp_path, None) as ledger:
            await asyncio.gather(*(ledger.add(case, {}) for case in made))
            while await ledger.store.archive(live=1):
                pass
            fetched, get = [], ledger.blobs.get
            monkeypatch.setattr(ledger.blobs, "get", lambda name: fetched.append(name) or get(name))
            for hours, wanted, segments in (0, [], 0), (130.5, [made[129].id], 1):
                query = search.Query(None, None, None, None, hours * HOUR)
                found, _ = await search.search(ledger, query, lambda _: True, None, 1)
                assert ([case.id for case in found], len(fetched)) == (wanted, segments)

    asyncio.run(run())
