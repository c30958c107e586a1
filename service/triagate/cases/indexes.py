"""Where a case stands in the store's sorted indexes."""

from typing import NamedTuple

from triagate.cases.records import Case

QUEUE, REVIEWED = "queue", "reviewed"


class Entry(NamedTuple):
    """A place in a sorted index. A lease skips it until the time `held_until`."""

    name: str  # of the index
    member: str
    score: float
    held_until: float = 0.0


def queue_of(model: str | None) -> str:
    return f"{QUEUE}/{model}" if model else QUEUE


def reader_mark(reviewer: str) -> str:
    """What a queue member holds for each person who has read it, and may not again."""
    return f" <{reviewer}>"


def case_id_of(member: str) -> str:
    return member.partition(" ")[0]


def filed(case: Case) -> list[Entry]:
    """Its place among the reviewed, which it keeps until it is removed."""
    member = f"{case.id} {case.result.model.name}"
    return [Entry(REVIEWED, member, case.created_at)] if case.settled else []


def entries(case: Case) -> list[Entry]:
    if not case.needs_reader:
        return []
    member = case.id + "".join(reader_mark(read.opinion.reviewer) for read in case.reads)
    held_until = case.lease.expires_at if case.lease else 0.0
    queues, due_at = (QUEUE, queue_of(case.result.model.name)), case.due_at
    return [Entry(queue, member, due_at, held_until) for queue in queues]
