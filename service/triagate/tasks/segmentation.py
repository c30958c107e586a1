"""A class per pixel or voxel. An error is a structure whose Dice is under its floor.

Dice is certified where the mask is delivered: on the input's own grid.
"""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from triagate import inputs
from triagate.arrays import Array, Flags, Floats, finite_rows
from triagate.errors import BadInput, BadRequest, SetupError
from triagate.inputs import Decoded, Prepared
from triagate.stats.certify import Risk
from triagate.stats.conformal import risk_controlled_level
from triagate.stats.dice import dice, pairwise_dice, soft_dice
from triagate.stats.entropy import entropy, log_softmax
from triagate.tasks.base import Answer, Calibration, Cases, Estimate, Files, Tally, Task
from triagate.tasks.scores import as_logits, check_kind, split_entropy

# The probabilities down to which an outer mask may reach. At 0 it is the whole image.
_LEVELS = np.r_[np.geomspace(0.5, 1e-9, 120), 0.0].astype(np.float32)
_SAME = 0.1  # masks that differ by this share of the Dice that may be lost are one answer


class Segmentation(Task):
    """`answer` holds each class's probability map, and then the aleatoric and epistemic maps."""

    spatial = True
    bar = "empty_mask"

    def tally(self, outputs: Floats) -> Tally:
        logits = as_logits(outputs, self.spec.model.output, np.float32)
        probabilities = np.exp(log_softmax(logits, axis=2))
        sums = probabilities.sum(axis=1), entropy(probabilities, axis=2).sum(axis=1)
        return Tally(sums, _labels(probabilities, axis=2))

    def estimate(self, tally: Tally) -> Estimate:
        mean, mean_entropy = (part / tally.passes for part in tally.sums)
        maps = split_entropy(mean, mean_entropy, tally.passes > 1)
        count = len(mean)
        labels = _labels(mean, axis=1).reshape(count, -1)
        votes = tally.votes.reshape(count, tally.passes, -1)
        predicted = np.zeros((count, len(self._floors)))
        for case, column in np.ndindex(predicted.shape):
            number = column + 1
            if (mask := labels[case] == number).any():
                predicted[case, column] = (
                    pairwise_dice(votes[case] == number)
                    if tally.passes > 1
                    else soft_dice(mean[case, number].ravel(), mask)
                )
        # Over the whole image, a mean of entropy would mostly measure the structure's size.
        region = votes.max(axis=1) > 0
        region[~region.any(axis=1)] = True
        total, aleatoric, epistemic = (
            part.reshape(count, -1).mean(axis=1, dtype=np.float64, where=region) for part in maps
        )
        score = ((1 - predicted) / (1 - self._floors)).max(axis=1)
        score[~finite_rows(maps[0])] = np.nan
        answer = np.concatenate([mean, maps[1][:, None], maps[2][:, None]], axis=1)
        empty = (predicted == 0).any(axis=1)
        return Estimate(answer, predicted, score, score <= 1, empty, total, aleatoric, epistemic)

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
        pairs = zip(*(_labels(each.answer[:, :-2], axis=1) for each in (one, other)), strict=True)
        overlaps = np.array([self._dice(*pair) for pair in pairs])
        return np.asarray((1 - overlaps > _SAME * (1 - self._floors)).any(axis=1))

    def measure(self, estimate: Estimate, cases: Cases, truth: Sequence[Array]) -> Floats:
        """Per structure: its Dice, then the share that the outer mask misses at each level."""
        measures = np.full((len(cases), len(self._floors), 1 + len(_LEVELS)), np.nan)
        for row, answer, case, true in zip(measures, estimate.answer, cases, truth, strict=True):
            probabilities = self._restore(answer[:-2], case)
            mask = _labels(probabilities, axis=0)
            row[:, 0] = self._dice(mask, true)
            for number, structure in enumerate(row, start=1):
                if size := np.count_nonzero(inside := true == number):
                    outside_mask = np.sort(probabilities[number][inside & (mask != number)])
                    structure[1:] = np.searchsorted(outside_mask, _LEVELS) / size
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

    def _restore(self, maps: Floats, case: Prepared) -> Floats:
        """What a crop cut away is background."""
        return _grid(case).restore(np.nan_to_num(maps), [1.0] + [0.0] * (len(maps) - 1))

    def _prediction(
        self, answer: Floats, predicted: list[float], case: Prepared
    ) -> tuple[Answer, Files]:
        grid, names = _grid(case), self.spec.classes[1:]
        probabilities = self._restore(answer[:-2], case)
        mask = _labels(probabilities, axis=0)
        files = {}

        def add(role: str, values: Array) -> None:
            content, suffix = grid.file(values)
            files[role + suffix] = content

        add("mask", mask)
        for number, level in enumerate(self.calibration.cutoffs, start=1):
            outer = (probabilities[number] >= level) | (mask == number)
            add(f"outer_mask_{number}" if len(names) > 1 else "outer_mask", outer.view(np.uint8))
        del probabilities
        for role, nats in zip(("aleatoric", "epistemic"), answer[-2:], strict=True):
            if not np.isnan(nats).any():
                share = nats[None] / np.float32(np.log(len(self.spec.classes)))
                # Further digits are noise, which would make the file large and slow to compress.
                add(role, np.rint(grid.restore(share, [0.0])[0].clip(0, 1) * 1024) / 1024)
        structures = {
            name: {"voxels": int(np.count_nonzero(mask == number)), "predicted_dice": expected}
            for number, (name, expected) in enumerate(zip(names, predicted, strict=True), start=1)
        }
        return {"shape": list(grid.shape), "structures": structures}, files


def _grid(case: Prepared) -> inputs.Grid:
    assert case.grid
    return case.grid


def _labels(probabilities: Floats, axis: int) -> Array:
    """argmax, which NumPy does slowly and in 8 bytes a voxel on any axis but the last."""
    first, *others = np.moveaxis(probabilities, axis, 0)
    best, labels = first.copy(), np.zeros(first.shape, dtype=np.uint8)
    for number, chance in enumerate(others, start=1):
        labels[chance > best] = number
        np.maximum(best, chance, out=best)
    return labels
