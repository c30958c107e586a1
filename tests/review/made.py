"""Cases that are made by hand, for tests of what keeps them."""

import secrets
import time
from functools import partial

from triagate.cases import Case, Lease, ModelId, Result, Uncertainty, reading
from triagate.cases.records import Opinion, Read

FILES = {"input": b"pixels" * 3000, "mask.png": b"mask" * 5}
DAY = 86400


def new_case(decision="review", days_old=0):
    unsure = Uncertainty(0.5, 0.4, 0.1)
    result = Result(ModelId("bars", "v1"), decision, [], {"label": "left"}, unsure, 20, 0.5, 1.0)
    return Case(
        id=secrets.token_hex(16),
        caller="ward",
        created_at=time.time() - days_old * DAY,
        digest="",
        result=result,
        audit=False,
        audit_rate=0.0,
    )


async def settle(ledger, case, days_ago=0):
    at = time.time() - days_ago * DAY
    await ledger.advance(case.id, partial(reading.claim, lease=Lease("t", "ann", at + 9), now=at))
    read = Read(Opinion("ann", at, "answered", {"label": "left"}), "t", True)
    weighed = reading.Weighed(False, False)
    await ledger.advance(case.id, lambda each: reading.add_read(each, read, weighed, False))
