import math

import numpy as np

from triagate.arrays import Array, Floats, Rows
from triagate.evaluate.judges.base import Figures, Judge, Mark
from triagate.pipeline.gate import Decided
from triagate.stats.intervals import mean, share
from triagate.stats.resampling import bootstrap


class RegressionJudge(Judge):
    """`values` is the answer and the truth. The NLL is that of a Gaussian of the total variance."""

    forecast = "Stated chance of being within tolerance"
    outcome = "Share within tolerance"
    size = "Interval width"
    covers = "cases whose interval holds the true value"

    def mark(self, decided: Decided, truth: Array) -> Mark:
        result, true, nan = decided.result, float(truth), math.nan
        if result.prediction is None or result.score is None:
            return Mark(True, [0.0], [1.0], nan, [nan], [0.0], nan, nan, [nan, true])
        value, (low, high) = result.prediction["value"], result.prediction["interval"]
        low, high = -math.inf if low is None else low, math.inf if high is None else high
        wrong = self.task.contradicts(result.prediction, {"value": true}, {})
        variance = result.uncertainty.total or nan
        return Mark(
            wrong=wrong,
            held=[low <= true <= high],
            missed=[wrong],
            size=high - low,
            forecasts=[1 - result.score],
            outcomes=[not wrong],
            nll=(np.log(2 * np.pi * variance) + np.square(value - true) / variance) / 2,
            brier=(result.score - wrong) ** 2,
            values=[value, true],
        )

    def quality(self, marks: Mark, patients: Rows) -> Figures:
        def statistics(weights: Floats) -> dict[str, Floats]:
            valid = np.isfinite(misses)
            # About a value of the sample, so that equal values have no spread at all.
            true, weights = marks.values[valid, 1] - marks.values[valid, 1][:1], weights[:, valid]
            square, centre, power = (
                weights @ values / weights.sum(axis=1)
                for values in (np.square(misses[valid]), true, np.square(true))
            )
            spread = power - np.square(centre)
            spread[spread <= 1e-12 * power] = np.nan
            return {"rmse": np.sqrt(square), "r2": 1 - square / spread}

        misses = marks.values[:, 0] - marks.values[:, 1]
        return {
            "mae": mean(np.abs(misses), patients),
            **bootstrap(statistics, patients),
            "bias": mean(misses, patients, least=-math.inf),
            "within_tolerance": share(~marks.wrong, patients),
        }

    def caption(self, decided: Decided, truth: Array) -> tuple[str, str]:
        answer = decided.result.prediction or {}
        low, high = answer["interval"]
        reach = "" if None in (low, high) else f" ({low:.3g} to {high:.3g})"
        return f"{answer['value']:.4g}{reach}", f"{float(truth):.4g}"
