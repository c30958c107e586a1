"""One number per case. An error is a miss by more than the tolerance.

By the law of total variance, aleatoric uncertainty is the mean of the passes' variances, and
epistemic the variance of their means. The temperature multiplies the variances that a model states.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from triagate.arrays import Array, Flags, Floats
from triagate.errors import BadInput, BadRequest, SetupError
from triagate.inputs import Decoded, Prepared
from triagate.inputs.sheet import Sheet, number
from triagate.stats.certify import Risk
from triagate.stats.conformal import conformal_cutoff
from triagate.stats.temperature import fit_temperature
from triagate.tasks.base import (
    Answer,
    Calibration,
    Cases,
    Estimate,
    Files,
    Tally,
    Task,
    check_count,
)

_VALUES = {
    "mean": ("the value",),
    "mean_variance": ("the mean", "the variance"),
    "mean_log_variance": ("the mean", "the log of the variance"),
    "quantiles": ("a lower quantile", "the median", "an upper quantile"),
    "evidence": ("gamma", "nu", "alpha", "beta"),
}
_SAME = 0.1  # answers this share of the tolerance apart are one answer
_LEAST_SPREAD = 1e-6  # of the tolerance


class Regression(Task):
    def tally(self, outputs: Floats) -> Tally:
        mean, *parts = self._read(outputs)
        return Tally(tuple(part.sum(axis=1) for part in parts), mean)

    def estimate(self, tally: Tally) -> Estimate:
        noise, doubt, below, above = (part / tally.passes for part in tally.sums)
        value, temperature = tally.votes.mean(axis=1), self.calibration.temperature
        aleatoric, epistemic = noise * temperature, doubt * temperature + tally.votes.var(axis=1)
        total = aleatoric + epistemic
        spread = np.maximum(np.sqrt(total), _LEAST_SPREAD * self._tolerance)
        spread[~np.isfinite(value + spread)] = np.nan
        # The chance of an error, were the miss Gaussian.
        score = np.array([math.erfc(z) for z in (self._tolerance / math.sqrt(2) / spread).tolist()])
        if tally.passes == 1 and self._kind != "evidence":
            epistemic = np.full_like(total, np.nan)
        agreed = np.ptp(tally.votes, axis=1) <= self._tolerance
        # An interval runs from detail[0] to detail[1], and widens by detail[2] per unit of cut-off.
        step = np.ones_like(spread) if self._kind == "quantiles" else spread
        detail = np.column_stack([value - below, value + above, step])
        barred = np.zeros_like(agreed)
        return Estimate(value, detail, score, agreed, barred, total, aleatoric, epistemic)

    def predictions(self, estimate: Estimate, cases: Cases) -> list[tuple[Answer, Files]]:
        return [
            (
                {"value": value, "interval": [end if math.isfinite(end) else None for end in ends]},
                {},
            )
            for value, ends in zip(
                estimate.answer.tolist(), self._intervals(estimate).tolist(), strict=True
            )
        ]

    def conclusive(self, estimate: Estimate, cases: Cases) -> Flags:
        reach = np.abs(self._intervals(estimate) - estimate.answer[:, None])
        return np.asarray((reach <= self._tolerance).all(axis=1))

    def question(self) -> dict[str, Any]:
        return {"task": self.spec.task, "tolerance": self._tolerance}

    def verdict(self, given: Mapping[str, Any], shown: Decoded | None) -> tuple[Answer, Files]:
        if (value := given.get("value")) is None or not math.isfinite(value):
            raise BadRequest("value must be a number.", "bad_value")
        return {"value": float(value)}, {}

    def from_cell(self, cell: str, sheet: Sheet) -> dict[str, Any]:
        try:
            return {"value": number(cell, sheet.grouping)}
        except ValueError as error:
            raise BadRequest(f"The value {error}.", "bad_value") from None

    def statements(self, answer: Mapping[str, Any]) -> list[tuple[str, str | float]]:
        return [("Value", answer["value"])]

    def contradicts(self, prediction: Answer, verdict: Answer, files: Files) -> bool:
        return bool(abs(prediction["value"] - verdict["value"]) > self._tolerance)

    def holds(self, prediction: Answer, verdict: Answer) -> bool:
        (low, high), value = prediction["interval"], verdict["value"]
        return (low is None or low <= value) and (high is None or value <= high)

    @property
    def error(self) -> str:
        return f"miss by more than {self._tolerance:g}"

    def coverage(self, share: str) -> str:
        if math.isinf(self.calibration.cutoffs[0]):
            return f"There were too few labels for {share} coverage: intervals are unbounded."
        return f"Intervals hold the truth for at least {share} of cases."

    def truth(self, label: Any, case: Prepared) -> Array:
        values = np.ravel(label)
        if len(values) != 1 or values.dtype.kind not in "fiu" or not np.isfinite(values[0]):
            raise BadInput("The label must be one finite number.")
        return np.array(values[0], dtype=np.float64)

    def check_shape(self, shape: Sequence[int], file: str) -> None:
        values = _VALUES[self._kind]
        allowed = [3, 2] if self._kind == "quantiles" else [len(values)]
        check_count(shape, allowed, file, f'"{self._kind}" means {", ".join(values)}')

    def tune(self, outputs: Floats, truth: Sequence[Array]) -> Calibration:
        mean, noise, doubt, *_ = self._read(outputs)
        if np.isnan(noise + doubt).mean() > 0.01:
            raise SetupError(
                f'The outputs give no valid variance as "{self._kind}", which means '
                f"{', '.join(_VALUES[self._kind])}, after their activations. Check model.output."
            )
        valid = np.isfinite(noise + doubt).all(axis=1)
        stated, between = (noise + doubt)[valid].mean(axis=1), mean[valid].var(axis=1)
        squares = np.square(mean.mean(axis=1) - np.array(truth))[valid]

        def log_likelihood(temperature: float) -> Floats:
            variance = stated * temperature + between + (_LEAST_SPREAD * self._tolerance) ** 2
            return np.asarray(-(np.log(variance) + squares / variance) / 2)[:, None]

        return Calibration(temperature=fit_temperature(log_likelihood))

    def curvature(self, outputs: Floats, truth: Sequence[Array]) -> Floats:
        misses = self._read(outputs[:, None])[0][:, 0] - np.array(truth)
        precision = 1 / max(np.square(misses).mean(), (_LEAST_SPREAD * self._tolerance) ** 2)
        # Laplace moves the value, or all the quantiles as one, and leaves a variance alone.
        moved = np.arange(outputs.shape[1]) < (3 if self._kind == "quantiles" else 1)
        return np.asarray(precision * np.outer(moved, moved) / moved.sum() ** 2)

    def differs(self, one: Estimate, other: Estimate) -> Flags:
        return np.abs(one.answer - other.answer) > _SAME * self._tolerance

    def measure(self, estimate: Estimate, cases: Cases, truth: Sequence[Array]) -> Floats:
        values, (low, high, step) = np.array(truth), estimate.detail.T
        right = np.abs(estimate.answer - values) <= self._tolerance
        return np.column_stack([~right, np.maximum(low - values, values - high) / step])

    def risks(self, measures: Floats) -> list[Risk]:
        return [Risk("error", self.spec.policy.max_error, measures[:, 0] > 0)]

    def conform(self, measures: Floats) -> list[float]:
        return [conformal_cutoff(measures[:, 1], self.spec.policy.coverage)]

    @property
    def _kind(self) -> str:
        return self.spec.model.output

    @property
    def _tolerance(self) -> float:
        assert self.spec.policy.tolerance
        return self.spec.policy.tolerance

    def _intervals(self, estimate: Estimate) -> Floats:
        """Normalised residuals or, for quantiles, CQR (Romano et al. 2019). They hold the value."""
        low, high, step = estimate.detail.T
        margin, value = self.calibration.cutoffs[0] * step, estimate.answer
        return np.column_stack([np.minimum(low - margin, value), np.maximum(high + margin, value)])

    def _read(self, outputs: Floats) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        """Each pass's mean, two variances (noise, and its own doubt), and reach below and above."""
        values = np.moveaxis(outputs.astype(np.float64), 2, 0)
        mean, doubt = values[0], np.zeros_like(values[0])
        below = above = doubt
        if self._kind == "mean":
            noise = np.full_like(mean, self._tolerance**2)
        elif self._kind == "quantiles":
            low, high, mean = values.min(axis=0), values.max(axis=0), np.median(values, axis=0)
            below, above, noise = mean - low, high - mean, np.square((high - low) / 4)
        elif self._kind == "evidence":  # Normal-Inverse-Gamma (Amini et al. 2020)
            _, nu, alpha, beta = values
            noise = np.where((nu > 0) & (alpha > 1), beta / (alpha - 1), np.nan)
            doubt = noise / nu
        else:
            noise = np.exp(values[1]) if self._kind == "mean_log_variance" else values[1]
        return mean, np.where(noise >= 0, noise, np.nan), doubt, below, above
