"""Reviewed cases as a data set for training, those that the model knew least about first."""

import csv
import json
from pathlib import Path
from typing import Any

from triagate.cases import INPUT, Case
from triagate.cases.records import Answer
from triagate.datasets.export_mark import MARK
from triagate.errors import SetupError
from triagate.inputs import kept, npy
from triagate.review.ledger import Ledger
from triagate.review.openings import is_opening
from triagate.spec import Spec
from triagate.store.folder import make_private

_SUFFIXES = {"image/png": ".png", "application/gzip": ".nii.gz"}


async def export(ledger: Ledger, model: str, out: Path, limit: int | None) -> int:
    """The label is the ground truth if there is one, and else the verdict."""
    ranked = sorted(await _labelled(ledger, model), reverse=True)[:limit]
    if not ranked:
        raise SetupError(f"No case of {model} has both a label and its input.")
    if out.exists() and any(out.iterdir()):
        raise SetupError(f"{out} is not empty. Choose another --out.")
    await ledger.note_reading("cases.exported", model, [case_id for _, case_id in ranked])
    make_private(out)
    out.chmod(0o700)
    (out / MARK).write_text(json.dumps({"format": 1, "model": model}) + "\n", encoding="utf-8")
    rows = []
    for rank, (_, case_id) in enumerate(ranked, start=1):
        case = await ledger.get(case_id)
        spec = await ledger.spec(case.result.model)
        about = {"rank": rank, "case_id": case.id, "epistemic": case.result.uncertainty.epistemic}
        rows.append(await _write_case(ledger, case, spec, out) | about)
    with (out / "labels.csv").open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        columns = list(dict.fromkeys(column for row in rows for column in row))
        table.writerow(map(_as_text, columns))
        table.writerows([_as_text(row.get(column)) for column in columns] for row in rows)
    return len(rows)


async def _labelled(ledger: Ledger, model: str) -> list[tuple[float, str]]:
    scores = {}
    async for page in ledger.store.whole_log():
        for event in (json.loads(text) for text in page if not is_opening(text)):
            if event["type"] in ("case.reviewed", "case.truth") and event["model"]["name"] == model:
                case = await ledger.find(event["case_id"])
                if case and _label(case) and INPUT in case.files:
                    # One pass has no epistemic part, and the total is then the best there is.
                    parts = case.result.uncertainty
                    scores[case.id] = parts.total if parts.epistemic is None else parts.epistemic
    return [(score or 0.0, case_id) for case_id, score in scores.items()]


def _label(case: Case) -> Answer:
    if case.truth:
        return case.truth.answer
    return (case.reads[-1].amendment or case.reads[-1].opinion).answer if case.settled else {}


async def _write_case(ledger: Ledger, case: Case, spec: Spec, out: Path) -> dict[str, Any]:
    def write(folder: str, suffix: str, content: bytes) -> str:
        (out / folder).mkdir(exist_ok=True)
        (out / folder / (case.id + suffix)).write_bytes(content)
        return f"{folder}/{case.id}{suffix}"

    content, media_type = kept.show(stored := await ledger.file(case, INPUT), spec.input)
    if spec.input.kind == "table":
        row: dict[str, Any] = json.loads(content)
    elif spec.input.kind == "image" and (decoded := kept.reopen(stored, spec.input)).measured:
        # The model applies its own window, so it must be trained on the values without the file's.
        row = {"file": write("inputs", ".npy", npy.encode(decoded.values))}
    else:
        row = {"file": write("inputs", _SUFFIXES[media_type], content)}
    ((key, label),) = _label(case).items()
    if key == "mask":
        label = write("drawn", _SUFFIXES[media_type], await ledger.file(case, label))
    elif key == "findings":
        label = "|".join(label) or "none"
    return row | {"label": label}


def _as_text(cell: Any) -> Any:
    """A spreadsheet would run a name that begins like a formula. Readers here drop the space."""
    return f" {cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@")) else cell
