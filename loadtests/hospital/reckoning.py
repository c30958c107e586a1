"""Holding the store to what its clients were told."""

import asyncio
import io
from collections import Counter

import numpy as np
from blake3 import blake3
from msgspec import json
from PIL import Image

from loadtests.hospital.figures import none
from triagate.cases import INPUT
from triagate.cases.indexes import case_id_of, queue_of
from triagate.errors import NotFound
from triagate.inputs.kept import show

LOST = "Acknowledged cases that are lost"
CHANGED = "Cases stored otherwise than they were answered"
DUPLICATED = "Duplicated cases"
UNLOGGED = "Cases missing from the event log"
UNQUEUED = "Cases that need a reader and are not queued"
STRAY = "Queue entries too many"
IMAGELESS = "Cases for a reader without their own image"
VERDICTS = "Acknowledged verdicts that are lost"
FAULTS = LOST, CHANGED, DUPLICATED, UNLOGGED, UNQUEUED, STRAY, IMAGELESS, VERDICTS


async def reckon(ledger, told):
    """Counts of each of FAULTS, of `images` that were compared and of `blobs` among them.

    Every request must have been answered in the end, so a case that nobody was told of is a
    second copy of one.
    """
    found, cases, waiting = Counter(), {}, Counter()
    answers = [(sent, json.decode(body)) for sent, body in told.answers.values()]

    async def check(share):
        for sent, answer in share:
            if (case := await ledger.find(answer["case_id"])) is None:
                found[LOST] += 1
                continue
            cases[case.id] = case
            same_input = case.digest == blake3(sent.content).hexdigest()
            found[CHANGED] += not same_input or json.decode(json.encode(case.answer())) != answer
            if answer["decision"] == "review" or case.audit:
                waiting[case.id] = int(not case.settled)
                has_image = await _has_image(ledger, case, sent.pixels)
                found[IMAGELESS] += not has_image
                found["images"] += 1
                found["blobs"] += bool(case.files.get(INPUT))

    await asyncio.gather(*(check(answers[start::16]) for start in range(16)))

    acknowledged = Counter(answer["case_id"] for _, answer in answers)
    opened = await _opened(ledger.store)
    found[DUPLICATED] = (opened - acknowledged).total() + told.contradictions
    found[UNLOGGED] = (acknowledged - opened).total()

    for model in (None, *{case.result.model.name for case in cases.values()}):
        page = await ledger.store.page(queue_of(model), 0, 2 * len(answers) + 1)
        queued = Counter(case_id_of(member) for member, _ in page)
        found[UNQUEUED] = max(found[UNQUEUED], (waiting - queued).total())
        found[STRAY] = max(found[STRAY], (queued - waiting).total())

    for case_id, reviewer, label in told.verdicts:
        read = case_id in cases and cases[case_id].read_by(reviewer)
        found[VERDICTS] += not read or read.opinion.answer != {"label": label}
    return found


def fault_figures(found):
    return [none(fault, found[fault]) for fault in FAULTS]


async def _has_image(ledger, case, pixels):
    try:
        kept = await ledger.file(case, INPUT)
    except NotFound:
        return False
    shown, _ = show(kept, (await ledger.spec(case.result.model)).input)
    return np.array_equal(Image.open(io.BytesIO(shown)), pixels)


async def _opened(store):
    opened, cursor = Counter(), None
    while page := await store.events(cursor, 2000):
        cursor, events = page[-1][0], [json.decode(event) for _, event in page]
        opened.update(event["case_id"] for event in events if event["type"] == "case.opened")
    return opened
