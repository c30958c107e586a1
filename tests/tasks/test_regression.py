import json

import numpy as np
import pytest
from mapie.regression import SplitConformalRegressor
from sklearn.linear_model import LinearRegression

from loadtests.servers import Triagate
from tests.tasks.problems import build_on_outputs, decide, send_verdict
from triagate.errors import SetupError
from triagate.tasks import Calibration, task_for

POLICY = "tolerance = 2.0\nmax_error = 0.05\ncoverage = 0.9"
# Each understates the true spread by half, which calibration has to make good.
OUTPUTS = {
    "mean_variance": lambda mean, spread: [mean, spread**2 / 4],
    "mean_log_variance": lambda mean, spread: [mean, np.log(spread**2 / 4)],
    "quantiles": lambda mean, spread: [mean - spread, mean, mean + spread],
    "evidence": lambda mean, spread: [mean, 4 + mean / 100, 3 + 0 * mean, spread**2 / 2.5],
    "mean": lambda mean, spread: [mean],
}


def draw(kind, count, seed):
    random = np.random.default_rng(seed)
    mean, spread = random.uniform(0, 50, count), random.uniform(0.2, 2.5, count)
    return np.column_stack(OUTPUTS[kind](mean, spread)), random.normal(mean, spread)


def built(folder, kind, policy=POLICY):
    method = "evidential" if kind == "evidence" else "softmax"
    return build_on_outputs(folder, *draw(kind, 3000, 0), "regression", kind, policy, method=method)


@pytest.mark.parametrize("kind", [kind for kind in OUTPUTS if kind != "mean"])
def test_intervals_cover_and_accepted_values_are_within_tolerance(tmp_path, kind):
    outputs, truth = draw(kind, 4000, 1)
    results, predictions, accepted = decide(built(tmp_path, kind), outputs)
    low, high = np.transpose([each["interval"] for each in predictions])
    assert ((low <= truth) & (truth <= high)).mean() == pytest.approx(0.9, abs=0.02)
    assert (high - low)[accepted].mean() < 0.7 * (high - low)[~accepted].mean()
    wrong = np.abs(truth - [each["value"] for each in predictions]) > 2
    assert wrong.mean() > 0.05 >= wrong[accepted].mean()
    assert accepted.mean() > 0.35
    variance = np.mean([result["uncertainty"]["total"] for result in results])
    assert variance == pytest.approx(np.var(truth - (low + high) / 2), rel=0.15)


def test_plain_intervals_agree_with_mapie(tmp_path):
    spec, (rows, truth) = built(tmp_path, "mean").manifest.spec, draw("mean", 900, 2)
    model = LinearRegression().fit(rows, rows[:, 0])
    oracle = SplitConformalRegressor(model, 0.9, prefit=True).conformalize(rows[:500], truth[:500])
    task = task_for(spec)
    measures = task.measure(task.estimate(task.tally(rows[:500, None])), [], truth[:500])
    task = task_for(spec, Calibration(cutoffs=task.conform(measures)))
    predictions = task.predictions(task.estimate(task.tally(rows[500:, None])), [])
    expected = oracle.predict_interval(rows[500:])[1][..., 0]
    assert np.array([each["interval"] for each, _ in predictions]) == pytest.approx(expected)


def test_the_law_of_total_variance_and_the_evidential_closed_form(tmp_path):
    def estimate(kind, outputs):
        task = task_for(built(tmp_path, kind).manifest.spec)
        result = task.estimate(task.tally(np.array([outputs], dtype=float)))
        return np.ravel([result.answer, result.aleatoric, result.epistemic, result.total]).tolist()

    assert estimate("mean_variance", [[1, 0.5], [5, 1.5]]) == [3, 1, 4, 5]
    assert estimate("evidence", [[7, 4, 3, 6]]) == [7, 3, 0.75, 3.75]


def test_a_log_variance_taken_for_a_variance_is_noticed(tmp_path):
    with pytest.raises(SetupError, match="no valid variance"):
        build_on_outputs(
            tmp_path, *draw("mean_log_variance", 90, 0), "regression", "mean_variance", POLICY
        )


def test_a_case_takes_a_value_as_its_verdict_and_a_negative_variance_is_invalid(tmp_path):
    with Triagate([built(tmp_path, "mean_variance").path], tmp_path / "state") as server:
        reply, verdict = send_verdict(server, json.dumps([20, -0.01]), value=21)
    assert (reply["reasons"], reply["prediction"], verdict["value"]) == (
        ["invalid_output"],
        None,
        21,
    )
