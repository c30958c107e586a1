"""One class per case. An error is a wrong label."""

import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from triagate.arrays import Array, Flags, Floats
from triagate.errors import BadInput, BadRequest, SetupError
from triagate.inputs import Decoded, Prepared
from triagate.inputs.sheet import Sheet, listed
from triagate.spec import plain
from triagate.stats.certify import Risk
from triagate.stats.conformal import adaptive_scores, conformal_cutoff
from triagate.stats.entropy import dirichlet_entropy, log_softmax, softmax_with_entropy
from triagate.stats.temperature import fit_temperature, tempered_likelihood
from triagate.tasks.base import (
    Answer,
    Calibration,
    Cases,
    Estimate,
    Files,
    Tally,
    Task,
    check_count,
    some,
)
from triagate.tasks.scores import as_logits, check_kind, split_entropy

_RAPS_PENALTY = 0.01
_LEAST_REGRET = 0.1  # no changed answer is free


class Classification(Task):
    def tally(self, outputs: Floats) -> Tally:
        temperature = self.calibration.temperature
        if self._evidential:
            probabilities = np.exp(self._log_probabilities(outputs, temperature))
            entropies = dirichlet_entropy(_concentration(outputs, temperature))
        else:
            logits = as_logits(outputs, self.spec.model.output) / temperature
            probabilities, entropies = softmax_with_entropy(logits, axis=2)
        sums = probabilities.sum(axis=1), entropies.sum(axis=1)
        return Tally(sums, probabilities.argmax(axis=2))

    def estimate(self, tally: Tally) -> Estimate:
        votes, passes = tally.votes, tally.passes
        mean, mean_entropy = tally.sums[0] / passes, tally.sums[1] / passes
        parts = split_entropy(mean, mean_entropy, passes > 1 or self._evidential)
        # 1 - max would round every confident case to the same zero.
        score = np.sort(mean, axis=1)[:, :-1].sum(axis=1)
        places = votes + np.arange(0, mean.size, mean.shape[1])[:, None]
        counts: Array = np.bincount(places.ravel(), minlength=mean.size)
        agreed, barred = counts[places[:, 0]] == passes, np.zeros(len(mean), dtype=bool)
        return Estimate(mean, counts.reshape(mean.shape), score, agreed, barred, *parts)

    def predictions(self, estimate: Estimate, cases: Cases) -> list[tuple[Answer, Files]]:
        classes = self.spec.classes
        orders = (-estimate.answer).argsort(axis=1, kind="stable").tolist()
        rows = (
            estimate.answer.tolist(),
            orders,
            self._sets(estimate, cases).tolist(),
            estimate.detail.tolist(),
        )
        return [
            (
                {
                    "label": classes[order[0]],
                    "probabilities": dict(zip(classes, row, strict=True)),
                    "set": [classes[n] for n in order if held[n] or n == order[0]],
                    "votes": {classes[n]: votes[n] for n in order if votes[n]},
                },
                {},
            )
            for row, order, held, votes in zip(*rows, strict=True)
        ]

    def nearness(self, estimate: Estimate) -> Floats:
        ordered = np.sort(estimate.answer, axis=1)
        return np.asarray(ordered[:, -2] / ordered[:, -1])

    def conclusive(self, estimate: Estimate, cases: Cases) -> Flags:
        top = np.arange(len(self.spec.classes)) == estimate.answer.argmax(axis=1)[:, None]
        return np.asarray((self._sets(estimate, cases) == top).all(axis=1))

    def verdict(self, given: Mapping[str, Any], shown: Decoded | None) -> tuple[Answer, Files]:
        number = self._numbers.get(plain(given.get("label") or ""))
        if number is None:
            raise BadRequest(f"label must be one of {self.spec.classes}.", "unknown_label")
        return {"label": self.spec.classes[number]}, {}

    def from_cell(self, cell: str, sheet: Sheet) -> dict[str, Any]:
        return {"label": cell}

    def statements(self, answer: Mapping[str, Any]) -> list[tuple[str, str | float]]:
        return [("Finding", answer["label"])]

    @property
    def error(self) -> str:
        return "are wrong"

    def coverage(self, share: str) -> str:
        cutoffs = self.calibration.cutoffs
        if not self.spec.policy.class_conditional:
            if math.isinf(cutoffs[0]):
                return f"There were too few labels for {share} coverage: sets hold every class."
            return f"Prediction sets hold the truth for at least {share} of cases."
        rare = [
            name for name, cut in zip(self.spec.classes, cutoffs, strict=True) if math.isinf(cut)
        ]
        return f"Prediction sets hold the truth for at least {share} of each class's cases." + (
            f" Every set holds {some(rare)}, for want of labels." if rare else ""
        )

    def truth(self, label: Any, case: Prepared) -> Array:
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
                f"The label {np.squeeze(label).tolist()!r} is not one of the classes in model.toml "
                f"({listed(classes)}), or a position among them from 0 to {len(classes) - 1}."
            )
        return np.array(number, dtype=np.intp)

    def check_shape(self, shape: Sequence[int], file: str) -> None:
        count = len(self.spec.classes)
        allowed = [count, 1] if count == 2 and not self._evidential else [count]
        check_count(shape, allowed, file, f"model.toml lists {count} classes")

    def tune(self, outputs: Floats, truth: Sequence[Array]) -> Calibration:
        check_kind(outputs, self.spec.model.output, self.exclusive)
        if self._evidential and outputs.min() < 0:
            raise SetupError("Evidence cannot be negative. Export the model with its activation.")
        rows, labels = np.arange(len(truth)), np.array(truth)
        mean = np.exp(self._log_probabilities(outputs, 1.0)).mean(axis=1)
        ranks = (mean >= mean[rows, labels, None]).sum(axis=1)
        if ranks.max() == 1 and not self._evidential:
            # With no error to learn from, the loss falls all the way to a temperature of zero.
            return Calibration()
        return Calibration(
            temperature=fit_temperature(self._log_likelihood(outputs, labels)),
            free_ranks=int(np.quantile(ranks, self.spec.policy.coverage, method="higher")),
        )

    def curvature(self, outputs: Floats, truth: Sequence[Array]) -> Floats:
        chances = np.exp(self._log_probabilities(outputs[:, None], 1.0))[:, 0]
        chances = chances[:, -outputs.shape[1] :]
        return np.asarray(np.diag(chances.mean(axis=0)) - chances.T @ chances / len(chances))

    def differs(self, one: Estimate, other: Estimate) -> Flags:
        return np.asarray(one.answer.argmax(axis=1) != other.answer.argmax(axis=1))

    def regret(self, one: Estimate, full: Estimate) -> Floats:
        """Little where the full run is near a tie itself."""
        chosen = full.answer[np.arange(len(full.answer)), one.answer.argmax(axis=1)]
        worse = np.fmax(full.answer.max(axis=1) - chosen, _LEAST_REGRET)
        return np.asarray(self.differs(one, full) * worse)

    def measure(self, estimate: Estimate, cases: Cases, truth: Sequence[Array]) -> Floats:
        labels = np.array(truth)
        strangeness = self._nonconformity(estimate, cases)[np.arange(len(labels)), labels]
        return np.column_stack([estimate.answer.argmax(axis=1) != labels, strangeness, labels])

    def risks(self, measures: Floats) -> list[Risk]:
        policy, wrong = self.spec.policy, measures[:, 0] > 0
        risks = [Risk("error", policy.max_error, wrong)]
        for name, limit in policy.max_miss_rate.items():
            among = measures[:, 2] == self.spec.classes.index(name)
            risks.append(Risk(name, limit, wrong & among, among))
        return risks

    def conform(self, measures: Floats) -> list[float]:
        policy, (_, strangeness, labels) = self.spec.policy, measures.T
        groups = [strangeness]
        if policy.class_conditional:
            groups = [strangeness[labels == number] for number in range(len(self.spec.classes))]
        return [conformal_cutoff(group, policy.coverage) for group in groups]

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {plain(name): number for number, name in enumerate(self.spec.classes)}

    @cached_property
    def _cutoffs(self) -> Floats:
        return np.array(self.calibration.cutoffs)

    @cached_property
    def _evidential(self) -> bool:
        return self.spec.model.output == "evidence"

    def _log_probabilities(self, outputs: Floats, temperature: float) -> Floats:
        if self._evidential:
            return log_softmax(np.log(_concentration(outputs, temperature)))
        return log_softmax(as_logits(outputs, self.spec.model.output) / temperature)

    def _log_likelihood(self, outputs: Floats, labels: Array) -> Callable[[float], Floats]:
        rows = np.arange(len(labels))
        if self._evidential:
            return lambda temperature: self._log_probabilities(outputs, temperature)[
                rows, :, labels
            ]
        return tempered_likelihood(as_logits(outputs, self.spec.model.output), labels)

    def _nonconformity(self, estimate: Estimate, cases: Cases) -> Floats:
        kind = self.spec.policy.sets
        if kind == "lac":
            return 1 - estimate.answer
        # From the input, so that a case gets the same set whenever it is sent.
        luck = np.array([zlib.crc32(case.tensor.data) / 2**32 for case in cases])
        penalty = _RAPS_PENALTY if kind == "raps" else 0.0
        return adaptive_scores(estimate.answer, luck, penalty, self.calibration.free_ranks)

    def _sets(self, estimate: Estimate, cases: Cases) -> Flags:
        return self._nonconformity(estimate, cases) <= self._cutoffs


def _concentration(evidence: Floats, temperature: float) -> Floats:
    """The Dirichlet's parameters (Sensoy et al. 2018)."""
    return np.where(evidence >= 0, evidence.astype(np.float64) / temperature + 1, np.nan)
