"""Single cases for the report, as the model saw them. This is patient data."""

import base64
import io
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np
from PIL import Image

from triagate.arrays import Array, Floats, Rows
from triagate.evaluate.cohort import Cohort
from triagate.evaluate.judges import Judge
from triagate.evaluate.observed import Observed, measured
from triagate.pipeline import Gate
from triagate.spec import InputSpec

SHOWN = 6
ERRORS_SHOWN = 18
_SIDE = 224
_OUTLINES = ((255, 150, 20), (40, 220, 255))  # the answer's, and the truth's


@dataclass(frozen=True)
class Card:
    source: str
    picture: str | None  # a data URI. A table's row has none
    outlined: bool
    said: str
    truth: str
    wrong: bool
    reasons: list[str]  # why it went to review


def make_galleries(
    gate: Gate, judge: Judge, cohort: Cohort, seen: Observed
) -> dict[str, list[Card]]:
    def highest(values: Floats) -> Rows:
        order = np.argsort(-values, kind="stable")
        return order[np.isfinite(values[order] + seen.scores["score"][order])]

    certain = highest(-seen.scores["score"])
    errors = certain[(seen.accepted & seen.marks.wrong)[certain]]
    title = "Accepted errors" + (
        f": the {ERRORS_SHOWN} most certain of {len(errors):,}"
        if len(errors) > ERRORS_SHOWN
        else ""
    )
    chosen = {
        title: errors[:ERRORS_SHOWN],
        "Most certain": certain[:SHOWN],
        "Least certain": certain[::-1][:SHOWN],
    }
    if "epistemic" in measured(seen.scores):
        for kind in ("aleatoric", "epistemic"):
            chosen[f"Highest {kind} uncertainty"] = highest(seen.scores[kind])[:SHOWN]
    return {
        title: [_card(gate, judge, cohort, seen, place) for place in places]
        for title, places in chosen.items()
    }


def _card(gate: Gate, judge: Judge, cohort: Cohort, seen: Observed, place: int) -> Card:
    # Deciding it again is cheaper than keeping every case's masks.
    (case,), (truth,) = cohort.labelled.batch(cohort.rows[[place]])
    (decided,) = gate.decide([case])
    picture, masks = None, judge.drawn(decided, truth)
    if case.grid:
        picture = _picture(case.tensor, gate.spec.input, list(map(case.grid.to_model, masks)))
    source = PurePath(cohort.samples[cohort.rows[place]].source).name
    wrong, reasons = bool(seen.marks.wrong[place]), seen.reasons[place]
    return Card(source, picture, bool(masks), *judge.caption(decided, truth), wrong, reasons)


def _picture(tensor: Floats, spec: InputSpec, masks: list[Array]) -> str:
    from scipy.ndimage import minimum_filter

    values = np.moveaxis(tensor, 0, -1) * np.array(spec.std) + np.array(spec.mean)
    if spec.kind == "volume":  # the slice with the most to see, across its third axis
        areas = np.any(masks, axis=0).sum(axis=(0, 1)) if masks else np.zeros(1)
        number = areas.argmax() if areas.any() else values.shape[2] // 2
        values = np.rot90(values[:, :, number, :1])
        masks = [np.rot90(mask[:, :, number]) for mask in masks]
    if spec.intensity in ("zscore", "zscore_nonzero", "raw"):
        low, high = np.percentile(values, [0.5, 99.5])
        values = (values - low) / ((high - low) or 1)
    pixels = (255 * np.nan_to_num(values).clip(0, 1)).round().astype(np.uint8)
    picture = Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0]).convert("RGB")
    width, height = (max(1, side * _SIDE // max(picture.size)) for side in picture.size)
    shown = np.array(picture.resize((width, height), Image.Resampling.BILINEAR))
    for mask, colour in reversed(list(zip(masks, _OUTLINES, strict=False))):
        labels = np.array(Image.fromarray(mask).resize((width, height), Image.Resampling.NEAREST))
        shown[labels != minimum_filter(labels, 5)] = colour
    Image.fromarray(shown).save(file := io.BytesIO(), "JPEG", quality=92, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
