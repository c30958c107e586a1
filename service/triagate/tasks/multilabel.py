"""Any number of findings per case. An error is a wrong call on a finding that counts.

Probabilities get no temperature, since the user's operating points refer to the model's own.
"""

import math
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from triagate.arrays import Array, Flags, Floats, Rows, finite_rows
from triagate.errors import BadInput, BadRequest
from triagate.inputs import Decoded, Prepared
from triagate.inputs.sheet import Sheet
from triagate.spec import plain
from triagate.stats.certify import Risk
from triagate.stats.conformal import conformal_cutoff
from triagate.stats.entropy import softmax_with_entropy
from triagate.tasks.base import (
    MOST_NAMED,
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


class Multilabel(Task):
    exclusive = False
    bar = "possible_finding"

    def tally(self, outputs: Floats) -> Tally:
        chances, entropies = self._absent_and_present(outputs)
        sums = chances.sum(axis=1), entropies.sum(axis=1)
        return Tally(sums, self._called(chances[:, :, 1]))

    def estimate(self, tally: Tally) -> Estimate:
        mean, mean_entropy = (part / tally.passes for part in tally.sums)
        parts = split_entropy(mean, mean_entropy, tally.passes > 1)
        called = self._called(mean[:, 1])
        absent, present = mean[:, 0, self._columns], mean[:, 1, self._columns]
        # The chance of a wrong call, were the findings independent.
        score = -np.expm1(np.log1p(-np.where(called, absent, present)).sum(axis=1))
        score[~finite_rows(mean)] = np.nan
        agreed = (tally.votes == tally.votes[:, :1]).all(axis=(1, 2))
        barred = (called.sum(axis=1) > 0) & self.spec.policy.rule_out
        total, aleatoric, epistemic = (part[:, self._columns].sum(axis=1) for part in parts)
        return Estimate(
            mean[:, 1], tally.votes.sum(axis=1), score, agreed, barred, total, aleatoric, epistemic
        )

    def predictions(self, estimate: Estimate, cases: Cases) -> list[tuple[Answer, Files]]:
        names, called = self._names, self._called(estimate.answer)
        return [
            (
                {
                    "findings": names[found].tolist(),
                    "probabilities": dict(zip(self.spec.classes, row, strict=True)),
                    "possible": names[found | possible].tolist(),
                    "votes": dict(zip(self._counted, votes, strict=True)),
                },
                {},
            )
            for row, found, possible, votes in zip(
                estimate.answer.tolist(),
                called,
                self._possible(estimate),
                estimate.detail.tolist(),
                strict=True,
            )
        ]

    def conclusive(self, estimate: Estimate, cases: Cases) -> Flags:
        return np.asarray((self._possible(estimate) == self._called(estimate.answer)).all(axis=1))

    def question(self) -> dict[str, Any]:
        return super().question() | {"counted": self._counted}

    def verdict(self, given: Mapping[str, Any], shown: Decoded | None) -> tuple[Answer, Files]:
        classes, findings = self.spec.classes, given.get("findings")
        named = set(map(plain, findings or ()))
        if findings is None or named - set(map(plain, classes)):
            raise BadRequest(f"findings must list some, or none, of {classes}.", "unknown_label")
        return {"findings": [name for name in classes if plain(name) in named]}, {}

    def from_cell(self, cell: str, sheet: Sheet) -> dict[str, Any]:
        nothing = plain(cell) in map(plain, self.spec.data.no_finding)
        return {"findings": [] if nothing else re.split("[|;,]", cell)}

    def statements(self, answer: Mapping[str, Any]) -> list[tuple[str, str | float]]:
        found = set(answer["findings"])
        return [(name, "present" if name in found else "absent") for name in self._counted]

    def holds(self, prediction: Answer, verdict: Answer) -> bool:
        return set(verdict["findings"]) & set(self._counted) <= set(prediction["possible"])

    @property
    def error(self) -> str:
        verb = "miss" if self.spec.policy.rule_out else "are wrong about"
        if len(self._counted) > MOST_NAMED:
            return f"{verb} any of the {len(self._counted):,} findings that count"
        return f"{verb} {' or '.join(self._counted)}"

    def coverage(self, share: str) -> str:
        cutoffs = zip(self._counted, self.calibration.cutoffs, strict=True)
        rare = [name for name, cutoff in cutoffs if math.isinf(cutoff)]
        return f"A finding that is present is listed as possible at least {share} of the time." + (
            f" {some(rare)} will always be listed, for want of labels." if rare else ""
        )

    def truth(self, label: Any, case: Prepared) -> Array:
        values = np.asarray(label, dtype=np.float64).ravel()
        if (
            len(values) != len(self.spec.classes)
            or not np.isin(np.nan_to_num(values), (0, 1)).all()
        ):
            raise BadInput(
                f"The label needs a 0 or 1 for each of {len(self.spec.classes)} findings."
            )
        return values

    def check_shape(self, shape: Sequence[int], file: str) -> None:
        count = len(self.spec.classes)
        check_count(shape, [count], file, f"model.toml lists {count} classes")

    def tune(self, outputs: Floats, truth: Sequence[Array]) -> Calibration:
        check_kind(outputs, self.spec.model.output, self.exclusive)
        return Calibration()

    def curvature(self, outputs: Floats, truth: Sequence[Array]) -> Floats:
        chances, _ = self._absent_and_present(outputs[:, None])
        return np.diag(chances.prod(axis=2).mean(axis=(0, 1)))

    def differs(self, one: Estimate, other: Estimate) -> Flags:
        return np.asarray((self._called(one.answer) != self._called(other.answer)).any(axis=1))

    def measure(self, estimate: Estimate, cases: Cases, truth: Sequence[Array]) -> Floats:
        parts = [
            self._called(estimate.answer),
            np.array(truth)[:, self._columns],
            estimate.answer[:, self._columns],
        ]
        return np.stack(parts, axis=1)

    def risks(self, measures: Floats) -> list[Risk]:
        """A label that is not known counts as the worse of the two that it could be."""
        policy, called, labels = self.spec.policy, measures[:, 0] > 0, measures[:, 1]
        wrong = called != labels
        risks = [Risk("error", policy.max_error, wrong.any(axis=1))]
        for name, limit in policy.max_miss_rate.items():
            column = self._counted.index(name)
            missed = wrong[:, column] & ~called[:, column]
            risks.append(Risk(name, limit, missed, among=missed | (labels[:, column] == 1)))
        return risks

    def conform(self, measures: Floats) -> list[float]:
        return [
            conformal_cutoff(1 - chances[labels == 1], self.spec.policy.coverage)
            for labels, chances in zip(measures[:, 1].T, measures[:, 2].T, strict=True)
        ]

    @cached_property
    def _counted(self) -> list[str]:
        policy = self.spec.policy
        named = {*policy.operating_points, *policy.max_miss_rate}
        return [name for name in self.spec.classes if name in named or not named]

    @cached_property
    def _names(self) -> Array:
        return np.array(self._counted, dtype=object)

    @cached_property
    def _columns(self) -> Rows:
        return np.flatnonzero(np.isin(self.spec.classes, self._counted))

    @cached_property
    def _points(self) -> Floats:
        points = self.spec.policy.operating_points
        return np.array([points.get(name, 0.5) for name in self._counted])

    def _absent_and_present(self, outputs: Floats) -> tuple[Floats, Floats]:
        """cases x passes x 2 x findings, and each pair's entropy."""
        return softmax_with_entropy(as_logits(outputs[:, :, None], self.spec.model.output), axis=2)

    def _called(self, chances: Floats) -> Flags:
        return chances[..., self._columns] >= self._points

    def _possible(self, estimate: Estimate) -> Flags:
        return 1 - estimate.answer[:, self._columns] <= np.array(self.calibration.cutoffs)
