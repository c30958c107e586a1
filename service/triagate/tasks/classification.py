"""One class per case. An error is a wrong label."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from triagate.arrays import Array, Flags, Floats
from triagate.errors import BadInput, BadRequest, SetupError
from triagate.spec import plain
from triagate.stats.certify import Risk
from triagate.stats.conformal import conformal_cutoff
from triagate.stats.entropy import decompose, entropy, log_softmax
from triagate.stats.temperature import fit_temperature
from triagate.tasks.base import Calibration, Estimate, Tally, Task


class Classification(Task):
    def tally(self, outputs: Floats) -> Tally:
        probabilities = np.exp(log_softmax(self._logits(outputs) / self.calibration.temperature))
        sums = probabilities.sum(axis=1), entropy(probabilities).sum(axis=1)
        return Tally(sums, probabilities.argmax(axis=2))

    def estimate(self, tally: Tally) -> Estimate:
        mean, mean_entropy = (part / tally.passes for part in tally.sums)
        total = entropy(mean)
        aleatoric, epistemic = decompose(total, mean_entropy)
        if tally.passes == 1:
            aleatoric = epistemic = np.full(len(total), np.nan)
        # 1 - max would round every confident case to the same zero.
        score = np.sort(mean, axis=1)[:, :-1].sum(axis=1)
        agreed = (tally.votes == tally.votes[:, :1]).all(axis=1)
        return Estimate(mean, score, agreed, total, aleatoric, epistemic)

    def predictions(self, estimate: Estimate) -> list[dict[str, Any]]:
        classes, (cutoff,) = self.spec.classes, self.calibration.cutoffs
        orders = np.argsort(-estimate.answer, axis=1, kind="stable").tolist()
        return [
            {
                "label": classes[order[0]],
                "probabilities": dict(zip(classes, row, strict=True)),
                "set": [classes[n] for n in order if n == order[0] or 1 - row[n] <= cutoff],
            }
            for row, order in zip(estimate.answer.tolist(), orders, strict=True)
        ]

    def question(self) -> dict[str, Any]:
        return {"task": self.spec.task, "classes": self.spec.classes}

    def verdict(self, given: Mapping[str, Any]) -> dict[str, Any]:
        label = given.get("label")
        if not isinstance(label, str) or plain(label) not in self._numbers:
            raise BadRequest(f"label must be one of {self.spec.classes}.", "unknown_label")
        return {"label": self.spec.classes[self._numbers[plain(label)]]}

    @property
    def loosest(self) -> float:
        # The bound is an average, so many easy cases could pay for accepting a coin toss.
        return min(10 * self.spec.policy.max_error, 0.5)

    def truth(self, label: Any) -> Array:
        classes = self.spec.classes
        number: Any
        if isinstance(label, str):
            number = self._numbers.get(plain(label))
            # Where classes are named "1", "2", ..., a digit must not also mean a position.
            digits = label.removesuffix(".0")
            if number is None and digits.isdecimal() and not any(map(str.isdecimal, classes)):
                number = int(digits)
        else:
            values = np.ravel(label)
            one_hot = len(values) == len(classes) and values.sum() == values.max() == 1
            number = values.argmax() if one_hot else values[0] if len(values) == 1 else None
        if number not in range(len(classes)):
            raise BadInput(
                f"The label {np.squeeze(label).tolist()!r} is not one of the {len(classes)} "
                f"classes in model.toml, or a position among them from 0 to {len(classes) - 1}."
            )
        return np.array(number, dtype=np.intp)

    def check_shape(self, shape: Sequence[int], file: str) -> None:
        count = len(self.spec.classes)
        if [size for size in shape if size != 1] != [count]:
            gives = " x ".join(map(str, shape or [1]))
            raise SetupError(
                f"{file} gives {gives} values for a case, and model.toml lists {count} classes."
            )

    def tune(self, batches: Iterable[tuple[Floats, Array]]) -> Calibration:
        outputs, truth = map(np.concatenate, zip(*batches, strict=True))
        sum_to_one = (outputs >= 0).all() and np.allclose(outputs.sum(axis=2), 1, atol=1e-2)
        if sum_to_one and self.spec.model.output == "logits":
            raise SetupError('The model gives probabilities: set model.output = "probabilities".')
        if not sum_to_one and self.spec.model.output == "probabilities":
            raise SetupError(
                "The model's outputs are not probabilities that sum to 1. If they come before "
                'a softmax, set model.output = "logits".'
            )
        return Calibration(temperature=fit_temperature(self._logits(outputs), truth))

    def differs(self, one: Estimate, other: Estimate) -> Flags:
        return np.asarray(one.answer.argmax(axis=1) != other.answer.argmax(axis=1))

    def measure(self, estimate: Estimate, truth: Array) -> Floats:
        wrong = estimate.answer.argmax(axis=1) != truth
        return np.column_stack([wrong, 1 - estimate.answer[np.arange(len(truth)), truth]])

    def risks(self, measures: Floats) -> list[Risk]:
        return [Risk("error", self.spec.policy.max_error, measures[:, 0] > 0)]

    def conform(self, measures: Floats) -> list[float]:
        return [conformal_cutoff(measures[:, 1], self.spec.policy.coverage)]

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {plain(name): number for number, name in enumerate(self.spec.classes)}

    def _logits(self, outputs: Floats) -> Floats:
        values = outputs.astype(np.float64)
        if self.spec.model.output == "probabilities":
            return np.log(np.maximum(values, np.finfo(np.float32).smallest_subnormal))
        return np.where(np.isfinite(values), values, np.nan)
