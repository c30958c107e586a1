"""For each model version, the ids of the cases that it decided, in the order of the log.

They are kept in numbered pages, so any part of the list costs the same at any size, and they
outlast the retention of the cases themselves.
"""

from collections import defaultdict

from msgspec import Struct, json

from triagate.cases import ModelId
from triagate.review.openings import opened_by
from triagate.store import Store, Write

FORMAT = 1
_PAGE = 100


class _Tally(Struct):
    """The newest page stays here until it is full."""

    format: int = FORMAT
    pages: int = 0
    newest: list[str] = []


async def additions(store: Store, events: list[str]) -> list[Write]:
    found: dict[ModelId, list[str]] = defaultdict(list)
    for event in events:
        if opened := opened_by(event):
            found[opened.model].append(opened.case_id)
    writes = []
    for model, case_ids in found.items():
        version, tally = await _tally(store, model)
        tally.newest += case_ids
        while len(tally.newest) >= _PAGE:
            writes.append(Write(f"{_key(model)}:{tally.pages}", 0, " ".join(tally.newest[:_PAGE])))
            tally.pages, tally.newest = tally.pages + 1, tally.newest[_PAGE:]
        writes.append(Write(_key(model), version, json.encode(tally).decode()))
    return writes


async def read(store: Store, model: ModelId, start: int, limit: int) -> tuple[list[str], int]:
    """Ids from position `start`, and how many there are in all."""
    _, tally = await _tally(store, model)
    first, skipped = divmod(start, _PAGE)
    case_ids: list[str] = []
    for page in range(first, min((start + limit - 1) // _PAGE, tally.pages) + 1):
        if page == tally.pages:
            case_ids += tally.newest
        else:
            record = await store.get(f"{_key(model)}:{page}")
            assert record, "a page is stored in one change with its tally"
            case_ids += record.value.split()
    return case_ids[skipped : skipped + limit], tally.pages * _PAGE + len(tally.newest)


async def _tally(store: Store, model: ModelId) -> tuple[int, _Tally]:
    record = await store.get(_key(model))
    return (record.version, json.decode(record.value, type=_Tally)) if record else (0, _Tally())


def _key(model: ModelId) -> str:
    return f"touched:{model.name}/{model.version}"
