"""A class per pixel or voxel. An error is a structure whose Dice is under its floor.

Dice is certified where the mask is delivered: on the input's own grid.
"""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from triagate import inputs
from triagate.arrays import Array, Flags, Floats, finite_rows
from triagate.errors import BadInput, BadRequest, SetupError
from triagate.inputs import Decoded, Prepared
from triagate.stats.certify import Risk
from triagate.stats.conformal import risk_controlled_level
from triagate.stats.dice import dice, pairwise_dice, soft_dice
from triagate.stats.entropy import softmax_with_entropy
from triagate.tasks.base import Answer, Calibration, Cases, Estimate, Files, Tally, Task
from triagate.tasks.maps import blocks, labels_of, restored_mask, restored_share
from triagate.tasks.scores import as_logits, check_kind, split_entropy

# The probabilities down to which an outer mask may reach. At 0 it is the whole image.
_LEVELS = np.r_[np.geomspace(0.5, 1e-9, 120), 0.0].astype(np.float32)
_SAME = 0.1  # masks that differ by this share of the Dice that may be lost are one answer


class Segmentation(Task):
    """`answer` holds each class's probability map, and then the aleatoric and epistemic maps."""

    spatial = True
    bar = "empty_mask"

    def tally(self, outputs: Floats) -> Tally:
        cases, passes, _, *size = outputs.shape
        flat = outputs.reshape(*outputs.shape[:3], -1)
        chances = np.empty((cases, len(self.spec.classes), flat.shape[3]), np.float32)
        entropies = np.empty((cases, flat.shape[3]), np.float32)
        votes = np.empty((cases, passes, flat.shape[3]), np.uint8)
        for block in blocks(flat):
            logits = as_logits(flat[..., block], self.spec.model.output, np.float32)
            probabilities, entropy = softmax_with_entropy(logits, axis=2)
            chances[..., block] = probabilities.sum(axis=1)
            entropies[:, block] = entropy.sum(axis=1)
            votes[..., block] = labels_of(probabilities, axis=2)
        return Tally((chances.reshape(cases, -1, *size), entropies), votes)

    def estimate(self, tally: Tally) -> Estimate:
        (sums, entropies), votes, passes = tally.sums, tally.votes, tally.passes
        cases, classes, *size = sums.shape
        sums = sums.reshape(cases, classes, -1)
        answer = np.empty((cases, classes + 2, sums.shape[2]), np.float32)
        labels, voted = np.empty(entropies.shape, np.uint8), votes.max(axis=1) > 0
        # Over the whole image, a mean of entropy would mostly measure the structure's size.
        region = voted | ~voted.any(axis=1, keepdims=True)
        parts, valid = np.zeros((3, cases)), np.ones(cases, dtype=bool)
        for block in blocks(sums):
            mean = np.divide(sums[..., block], passes, out=answer[:, :-2, block])
            maps = split_entropy(mean, entropies[:, block] / passes, passes > 1)
            _, answer[:, -2, block], answer[:, -1, block] = maps
            labels[:, block] = labels_of(mean, axis=1)
            valid &= finite_rows(maps[0])
            if (inside := region[:, block]).any():
                parts += (np.array(maps) * inside).sum(axis=2, dtype=np.float64)
        parts /= [np.count_nonzero(each) for each in region]
        rows = zip(answer, labels, votes, voted, strict=True)
        predicted = np.array([self._predicted_dice(*row) for row in rows])
        score = np.where(valid, ((1 - predicted) / (1 - self._floors)).max(axis=1), np.nan)
        answer, empty = answer.reshape(cases, -1, *size), (predicted == 0).any(axis=1)
        return Estimate(answer, predicted, score, score <= 1, empty, *parts)

    def predictions(self, estimate: Estimate, cases: Cases) -> list[tuple[Answer, Files]]:
        rows = zip(estimate.answer, estimate.detail.tolist(), cases, strict=True)
        return [self._prediction(*row) for row in rows]

    def verdict(self, given: Mapping[str, Any], shown: Decoded | None) -> tuple[Answer, Files]:
        assert shown
        try:
            content = base64.b64decode(given.get("mask") or "")
        except ValueError:
            content = b""
        if not content:
            raise BadRequest("mask must be a PNG or NIfTI file, in base64.", "bad_mask")
        mask = self._checked(inputs.decode_mask(content, shown), shown.shape)
        grid = inputs.Grid(
            shown.shape, shown.shape, shown.shape, spacing=shown.spacing, affine=shown.affine
        )
        # Written anew, which leaves behind whatever the reader's tool put in the header.
        file, suffix = grid.file(mask)
        name = f"drawn-{hashlib.sha256(mask.data).hexdigest()[:16]}{suffix}"
        return {"mask": name}, {name: file}

    def statements(self, answer: Mapping[str, Any]) -> list[tuple[str, str | float]]:
        if "structures" not in answer:
            return [("Segmentation", "drawn by a reader")]
        return [(f"{name}, voxels", part["voxels"]) for name, part in answer["structures"].items()]

    def contradicts(self, prediction: Answer, verdict: Answer, files: Files) -> bool:
        masks = (inputs.decode_mask(files[role]) for role in ("mask", "verdict"))
        return bool((self._dice(*masks) < self._floors).any())

    @property
    def loosest(self) -> float:
        return 1.0  # where the predicted Dice is at the floor

    @property
    def error(self) -> str:
        floors = zip(self.spec.classes[1:], self._floors, strict=True)
        return "have a Dice under " + " or ".join(f"{low:g} for {name}" for name, low in floors)

    def coverage(self, share: str) -> str:
        if not all(self.calibration.cutoffs):
            return f"An outer mask must fill the whole image to hold {share} of its structure."
        return f"An outer mask holds at least {share} of its structure, on average."

    def truth(self, label: Any, case: Prepared) -> Array:
        return self._checked(label(), _grid(case).shape)

    def check_shape(self, shape: Sequence[int], file: str) -> None:
        count, size = len(self.spec.classes), self.spec.input.shape[1:]
        if tuple(shape) not in [(count, *size), *([(1, *size), size] if count == 2 else [])]:
            gives, needs = (" x ".join(map(str, sizes)) for sizes in (shape, (count, *size)))
            raise SetupError(
                f"{file} gives {gives} values for a case, and model.toml's {count} classes, "
                f"background included, need {needs}."
            )

    def tune(self, outputs: Floats, truth: Sequence[Array]) -> Calibration:
        check_kind(outputs, self.spec.model.output, self.exclusive)
        return Calibration()

    def differs(self, one: Estimate, other: Estimate) -> Flags:
        pairs = zip(*(labels_of(each.answer[:, :-2], axis=1) for each in (one, other)), strict=True)
        overlaps = np.array([self._dice(*pair) for pair in pairs])
        return np.asarray((1 - overlaps > _SAME * (1 - self._floors)).any(axis=1))

    def measure(self, estimate: Estimate, cases: Cases, truth: Sequence[Array]) -> Floats:
        """Per structure: its Dice, then the share that the outer mask misses at each level."""
        measures = np.full((len(cases), len(self._floors), 1 + len(_LEVELS)), np.nan)
        for row, answer, case, true in zip(measures, estimate.answer, cases, truth, strict=True):
            mask, chances = restored_mask(answer[:-2], _grid(case), partial(_inside, true))
            row[:, 0] = self._dice(mask, true)
            for number, (structure, inside) in enumerate(zip(row, chances, strict=True), start=1):
                if len(inside):
                    outside_mask = np.sort(inside[_inside(true, number, mask) != number])
                    structure[1:] = np.searchsorted(outside_mask, _LEVELS) / len(inside)
        return measures

    def risks(self, measures: Floats) -> list[Risk]:
        wrong = (measures[:, :, 0] - self._floors).min(axis=1) < 0
        return [Risk("error", self.spec.policy.max_error, wrong)]

    def conform(self, measures: Floats) -> list[float]:
        limit = 1 - self.spec.policy.coverage
        present = [misses[~np.isnan(misses[:, 0])] for misses in measures[:, :, 1:].swapaxes(0, 1)]
        return [float(_LEVELS[risk_controlled_level(misses, limit)]) for misses in present]

    @cached_property
    def _floors(self) -> Floats:
        floor, names = self.spec.policy.min_dice, self.spec.classes[1:]
        return np.array([floor[name] if isinstance(floor, dict) else floor for name in names])

    def _checked(self, mask: Array, shape: tuple[int, ...]) -> Array:
        if mask.shape != shape:
            raise BadInput(f"The mask is {mask.shape}, and its input is {shape}.", "bad_mask")
        if mask.min() < 0 or mask.max() >= (count := len(self.spec.classes)):
            raise BadInput(f"A mask holds class numbers from 0 to {count - 1}.", "bad_mask")
        return np.ascontiguousarray(mask, dtype=np.uint8)

    def _dice(self, one: Array, other: Array) -> list[float]:
        return [dice(one == n, other == n) for n in range(1, len(self.spec.classes))]

    def _predicted_dice(self, maps: Floats, labels: Array, votes: Array, voted: Flags) -> Floats:
        """Of one case's structures. It is 0 for one that the mask does not have."""
        predicted, votes = np.zeros(len(self._floors)), votes.compress(voted, axis=1)
        for number in range(1, len(self.spec.classes)):
            if (mask := labels == number).any():
                predicted[number - 1] = (
                    pairwise_dice(votes == number)
                    if len(votes) > 1
                    else soft_dice(maps[number], mask)
                )
        return predicted

    def _prediction(
        self, answer: Floats, predicted: list[float], case: Prepared
    ) -> tuple[Answer, Files]:
        grid, names, levels = _grid(case), self.spec.classes[1:], self.calibration.cutoffs
        mask, reaches = restored_mask(
            answer[:-2], grid, lambda number, chances: np.packbits(chances >= levels[number - 1])
        )
        files = {}

        def add(role: str, values: Array) -> None:
            content, suffix = grid.file(values)
            files[role + suffix] = content

        add("mask", mask)
        for number, reach in enumerate(reaches, start=1):
            outer = np.unpackbits(reach, count=mask.size).reshape(mask.shape) | (mask == number)
            add(f"outer_mask_{number}" if len(names) > 1 else "outer_mask", outer)
        for role, nats in zip(("aleatoric", "epistemic"), answer[-2:], strict=True):
            if not np.isnan(nats.max()):
                add(role, restored_share(nats, grid, len(self.spec.classes)))
        structures = {
            name: {"voxels": int(np.count_nonzero(mask == number)), "predicted_dice": expected}
            for number, (name, expected) in enumerate(zip(names, predicted, strict=True), start=1)
        }
        return {"shape": list(grid.shape), "structures": structures}, files


def _grid(case: Prepared) -> inputs.Grid:
    assert case.grid
    return case.grid


def _inside(mask: Array, number: int, values: Array) -> Array:
    return np.asarray(values[mask == number])
