import numpy as np
import pytest
import scipy.special
import scipy.stats
from crepes import ConformalClassifier

from tests.support import write_project
from tests.tasks.problems import build_on_outputs, decide
from triagate.build.wording import describe_certificate
from triagate.library import build, predict
from triagate.stats.conformal import adaptive_scores
from triagate.stats.entropy import dirichlet_entropy
from triagate.tasks import Calibration, task_for

NAMES = np.array(["a", "b", "c", "rare"])


def draw(count, seed):
    """Calibrated logits, and labels drawn from them."""
    random = np.random.default_rng(seed)
    logits = random.normal(0, 4, (count, 4)) - [0, 0, 0, 3]
    return logits, (logits + random.gumbel(size=logits.shape)).argmax(axis=1)


def built(folder, policy):
    return build_on_outputs(
        folder, *draw(4500, 0), "classification", "logits", policy, NAMES.tolist()
    )


@pytest.mark.parametrize("sets", ["lac", "aps", "raps"])
@pytest.mark.parametrize("conditional", ["true", "false"])
def test_sets_cover(tmp_path, sets, conditional):
    bundle = built(tmp_path, f'sets = "{sets}"\nclass_conditional = {conditional}\ncoverage = 0.9')
    logits, labels = draw(4000, 1)
    _, predictions, _ = decide(bundle, logits)
    held = np.array(
        [name in each["set"] for name, each in zip(NAMES[labels], predictions, strict=True)]
    )
    assert 0.88 < held.mean() < 0.96
    assert np.mean([len(each["set"]) for each in predictions]) < 1.8
    if conditional == "true":
        assert min(held[labels == number].mean() for number in range(4)) > 0.85
    assert decide(bundle, logits[:50][::-1])[1][::-1] == predictions[:50]


def test_adaptive_scores_by_hand():
    chances, luck = np.array([[0.1, 0.6, 0.3]]), np.array([0.5])
    assert adaptive_scores(chances, luck, 0, 1)[0] == pytest.approx([0.95, 0.3, 0.75])
    assert adaptive_scores(chances, luck, 0.01, 1)[0] == pytest.approx([0.97, 0.3, 0.76])


def test_class_conditional_sets_agree_with_crepes(tmp_path):
    spec = built(tmp_path, "class_conditional = true\ncoverage = 0.87").manifest.spec
    (logits, labels), (new, _) = draw(700, 2), draw(500, 3)
    task = task_for(spec)
    measures = task.measure(task.estimate(task.tally(logits[:, None])), [], labels)
    task = task_for(spec, Calibration(cutoffs=task.conform(measures)))
    predictions = task.predictions(task.estimate(task.tally(new[:, None])), [])

    known, scores = (1 - scipy.special.softmax(part, axis=1) for part in (logits, new))
    oracle = ConformalClassifier().fit(known[np.arange(700), labels], bins=labels)
    for number, name in enumerate(NAMES):
        p = oracle.predict_p(scores, bins=np.full(500, number), smoothing=False)[:, number]
        expected = (p > 0.13) | (new.argmax(axis=1) == number)
        assert [name in each["set"] for each, _ in predictions] == expected.tolist()


def test_a_class_without_labels_is_in_every_set_and_the_user_is_told(tmp_path):
    logits, labels = draw(900, 0)
    policy = "class_conditional = true\nmax_error = 0.2"
    bundle = build_on_outputs(
        tmp_path,
        logits[labels < 3],
        labels[labels < 3],
        "classification",
        "logits",
        policy,
        NAMES.tolist(),
    )
    assert "Every set holds rare" in describe_certificate(bundle.manifest)
    assert all("rare" in each["set"] for each in decide(bundle, logits[:20])[1])


def test_a_miss_rate_binds_where_the_error_rate_would_not(tmp_path):
    logits, labels = draw(8000, 1)
    missed = []
    for policy in ("", "max_miss_rate = { rare = 0.06 }"):
        _, predictions, accepted = decide(built(tmp_path, f"max_error = 0.2\n{policy}"), logits)
        wrong = NAMES[labels] != [each["label"] for each in predictions]
        missed.append((wrong & accepted)[labels == 3].mean())
        assert accepted.mean() > 0.3
    assert missed[0] > 0.06 > missed[1]


def test_the_conformal_rule_accepts_sets_of_one_and_claims_no_bound(tmp_path):
    bundle = built(tmp_path, 'rule = "conformal"')
    results, predictions, accepted = decide(bundle, draw(1000, 1)[0])
    familiar = np.array(["unfamiliar_input" not in result["reasons"] for result in results])
    assert (
        accepted.tolist() == (familiar & [len(each["set"]) == 1 for each in predictions]).tolist()
    )
    assert 0.3 < accepted.mean() < 0.9
    assert describe_certificate(bundle.manifest).startswith("NOT CERTIFIED: the conformal rule")


def test_the_threshold_rule_has_a_limit_and_a_reason_for_each_kind(tmp_path):
    limits = 'rule = "threshold"\nmax_aleatoric = 0.4\nmax_epistemic = 0.002'
    toml, data = write_project(tmp_path, ("max_error = 0.05", limits))
    seen = set()
    for result in predict(build(toml, data, tmp_path / "bundle").path, data):
        parts = result["uncertainty"]
        over = ["ambiguous"] * (parts["aleatoric"] > 0.4) + ["model_unsure"] * (
            parts["epistemic"] > 0.002
        )
        assert result["reasons"] in (over, ["unfamiliar_input"])
        assert result["passes"] == 20
        seen.add(tuple(result["reasons"]))
    assert {(), ("ambiguous",), ("model_unsure",)} <= seen


@pytest.mark.parametrize("output", ["logits", "probabilities"])
def test_a_single_value_is_the_second_class_of_two(tmp_path, output):
    random = np.random.default_rng(0)
    logits = random.normal(0, 5, (1500, 1))
    labels = (random.random(1500) < scipy.special.expit(logits[:, 0])).astype(int)
    values = logits if output == "logits" else scipy.special.expit(logits)
    bundle = build_on_outputs(
        tmp_path, values, labels, "classification", output, "max_error = 0.05", ["no", "yes"]
    )
    _, predictions, accepted = decide(bundle, values)
    assert [each["label"] == "yes" for each in predictions] == (logits[:, 0] > 0).tolist()
    assert accepted.mean() > 0.6


def test_a_row_that_many_patients_share_counts_for_each_of_them(tmp_path):
    logits, labels = draw(3000, 0)
    logits, labels = 3 * logits, logits.argmax(axis=1)
    logits[:1200], labels[:1200] = [9, 0, 0, 0], np.arange(1200) % 4 == 0
    bundle = build_on_outputs(
        tmp_path, logits, labels, "classification", "logits", "", NAMES.tolist()
    )
    assert bundle.manifest.certificate.certification_cases == 2000
    assert not decide(bundle, logits[:1])[2].any()


def test_the_dirichlet_closed_form_agrees_with_sampling():
    concentration = np.array([1.0, 2.5, 12.0])
    samples = np.random.default_rng(0).dirichlet(concentration, 200_000)
    expected = scipy.stats.entropy(samples, axis=1).mean()
    assert dirichlet_entropy(concentration) == pytest.approx(expected, abs=2e-3)
