import asyncio
import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from triagate.audit import Trail, touched
from triagate.audit.chain import Head
from triagate.audit.export import export
from triagate.audit.verify import Tampered, Verifier
from triagate.cases import ModelId
from triagate.review.ledger import open_ledger
from triagate.store import Change

COUNT = 2100


def opened(number):
    model = {"name": "bars", "version": "rare" if number % 7 == 0 else "usual"}
    event = {"type": "case.opened", "at": number, "actor": "ward", "case_id": str(number)}
    event |= {"model": model, "decision": "accept", "audit": False, "audit_rate": 0.05}
    return json.dumps(event, separators=",:")


def on(state, work):
    async def run():
        async with open_ledger(state, None) as ledger:
            return await work(ledger)

    return asyncio.run(run())


async def lines_of(ledger, start, end):
    return b"".join([part async for part in export(ledger.store, start, end)]).splitlines()


async def fill(ledger, events):
    """The head after each 300."""
    trail, heads = Trail(ledger), []
    for start in range(0, len(events), 300):
        await ledger.store.commit(Change([], events=events[start : start + 300]))
        heads.append(await trail.head())
    return heads


def verify(lines, *heads):
    verifier = Verifier(heads)
    for line in lines:
        verifier.take(line)
    return verifier.finish()[1]


def verify_store(state, *heads):
    verifier = Verifier(heads)
    on(state, lambda ledger: verifier.take_store(ledger.store))
    return verifier.finish()[1]


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    return tmp_path_factory.mktemp("trail")


@pytest.fixture(scope="module")
def heads(state):
    return on(state, lambda ledger: fill(ledger, [opened(number) for number in range(COUNT)]))


@pytest.fixture(scope="module")
def lines(state, heads):
    return on(state, lambda ledger: lines_of(ledger, Head(), heads[-1]))


@pytest.fixture(scope="module")
def exported(lines):
    return lambda: lines  # or Hypothesis would print them all


def test_an_untouched_trail_passes_whole_and_in_parts(state, heads, lines):
    assert heads[-1].number == COUNT
    assert verify(lines, *heads) == verify_store(state, *heads) == heads[-1]
    early = on(state, lambda ledger: lines_of(ledger, Head(), heads[1]))
    late = on(state, lambda ledger: lines_of(ledger, heads[1], heads[-1]))
    assert verify(early + late) == verify(late, heads[1]) == heads[-1]
    for parts in (late, early + early, lines + late, []):
        with pytest.raises(Tampered):
            verify(parts)


@given(
    how=st.sampled_from(["edit", "drop", "repeat", "swap", "cut", "second event"]),
    place=st.integers(0, COUNT),
)
def test_any_change_to_an_export_is_found(exported, how, place):
    lines = exported()
    before, line, after = lines[:place], lines[place], lines[place + 1 :]
    changed = {
        "edit": [line.replace(b"ward", b"ware").replace(b'"0:0', b'"0:1'), *after],
        "drop": after,
        "repeat": [line, line, *after],
        "swap": [after[0], line, *after[1:]],
        "cut": [line],
        "second event": [b'{"event":{},' + line[1:], *after],
    }
    with pytest.raises(Tampered):
        verify(before + changed[how])


@pytest.mark.parametrize(
    ("statement", "finding"),
    [
        (
            "UPDATE events SET event = replace(event, 'ward', 'x') WHERE cursor = 1500",
            "1,001 to 2,",
        ),
        (
            "UPDATE events SET event = replace(event, 'ward', 'x') WHERE cursor = 2100",
            "2,001 to 2,",
        ),
        ("DELETE FROM events WHERE cursor = 5", "1 to 1,000"),
        ("DELETE FROM events WHERE cursor > 2050", "2,100 entries were sealed"),
        (
            "UPDATE events SET cursor = -cursor WHERE cursor IN (7, 8);"
            "UPDATE events SET cursor = 15 + cursor WHERE cursor < 0",
            "1 to 1,000",
        ),
        (
            "UPDATE events SET cursor = -cursor - 1 WHERE cursor > 2010;"
            "UPDATE events SET cursor = -cursor WHERE cursor < 0;"
            "INSERT INTO events VALUES (2011, '{}')",
            "2,001 to 2,100",
        ),
        ("DELETE FROM records WHERE key LIKE 'trail:%'", "no seal"),
    ],
)
def test_a_change_in_the_store_is_found(state, heads, tmp_path, statement, finding):
    shutil.copytree(state, copy := tmp_path / "copy")
    with closing(sqlite3.connect(copy / "triagate.sqlite")) as db:
        db.executescript(statement)
    with pytest.raises(Tampered, match=finding):
        verify_store(copy)


@pytest.mark.parametrize(
    ("first", "count", "finding"), [(1, 900, "rewritten"), (0, 500, "cut off")]
)
def test_a_trail_sealed_anew_fails_only_against_a_noted_head(
    heads, tmp_path, first, count, finding
):
    on(tmp_path, lambda ledger: fill(ledger, [opened(first + number) for number in range(count)]))
    assert verify_store(tmp_path).number == count
    with pytest.raises(Tampered, match=finding):
        verify_store(tmp_path, heads[1])


@pytest.mark.parametrize("limit", [33, 100, 1000])
def test_a_versions_cases_are_listed_completely(state, heads, limit):
    async def listed(ledger):
        found, model = [], ModelId("bars", "rare")
        while page := (await touched.read(ledger.store, model, len(found), limit))[0]:
            found += page
        return found

    assert on(state, listed) == [str(number) for number in range(0, COUNT, 7)]
