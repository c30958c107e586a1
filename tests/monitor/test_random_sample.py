import asyncio

import pytest
from msgspec.structs import replace

from loadtests.simulated_site import Population, new_case
from tests.support import bars
from triagate.cases.records import Opinion, Read
from triagate.review.ledger import open_ledger
from triagate.review.random_sample import random_sample


def test_only_flagged_cases_are_taken_and_a_raised_rate_is_thinned(sampled, tmp_path):
    (result,) = Population(sampled, *bars(1)).results
    read = Read(Opinion("ada", 0, "answered", {"label": "left"}), "token", True)
    draws = [(True, 0.1)] * 100 + [(False, 0.1)] * 100 + [(True, 0.5)] * 500

    async def run():
        async with open_ledger(tmp_path, None) as ledger:
            cases = (new_case(result, number, *draw) for number, draw in enumerate(draws))
            settled = (replace(case, reads=[read], settled=True) for case in cases)
            await asyncio.gather(*(ledger.add(case, {}) for case in settled))
            return [await random_sample(ledger, sampled.version, since) for since in (0, 200)]

    whole, recent = asyncio.run(run())
    rates = [case.audit_rate for case in whole.cases]
    assert (whole.rate, rates.count(0.1)) == (0.1, 100)
    assert rates.count(0.5) == pytest.approx(100, abs=25)
    assert (recent.rate, len(recent.cases)) == (0.5, 500)
