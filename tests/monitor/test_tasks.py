"""Each task's labels reach the estimates, and can certify a new bundle."""

import asyncio
import base64
import json

import numpy as np
import pytest

from tests.support import bars, encode, write_project
from tests.tasks import test_multilabel, test_regression, test_segmentation
from triagate.build import recalibration
from triagate.build.progress import Progress
from triagate.errors import SetupError
from triagate.library import build
from triagate.serving.service import open_service
from triagate.serving.settings import Settings


def rows(values):
    return [json.dumps({f"c{n}": x for n, x in enumerate(row)}).encode() for row in values.tolist()]


def values(folder):
    outputs, truth = test_regression.draw("mean_variance", 150, 1)
    answers = [{"value": value} for value in truth.tolist()]

    def holds(said, answer):
        return said["interval"][0] <= answer["value"] <= said["interval"][1]

    return test_regression.built(folder, "mean_variance"), rows(outputs), answers, holds


def findings(folder):
    logits, labels = test_multilabel.draw(150, 1)
    answers = [{"findings": np.array(test_multilabel.NAMES)[row > 0].tolist()} for row in labels]

    def holds(said, answer):
        return all(name in [*said["possible"], "hopeless"] for name in answer["findings"])

    return test_multilabel.built(folder, test_multilabel.COUNTED), rows(logits), answers, holds


def masks(folder):
    random, keys = np.random.default_rng(1), 'kind = "image"\nsize = [24, 24]'
    drawn = [test_segmentation.spots((48, 36), random) for _ in range(30)]
    answers = [{"mask": base64.b64encode(encode(mask)).decode()} for _, mask in drawn]
    bundle = test_segmentation.built(folder, (24, 24), keys, [(48, 36)] * 12)
    return bundle, [encode(image) for image, _ in drawn], answers, None


def laplace(folder):
    project = write_project(
        folder, ("mc_dropout", "laplace"), ("0.0\n", "0.1\n"), count=300, drop=0
    )
    bundle, (images, labels) = build(*project, folder / "bundle"), bars(90, seed=1)
    answers = [{"label": bundle.manifest.spec.classes[label]} for label in labels]
    return bundle, [*map(encode, images)], answers, lambda said, true: true["label"] in said["set"]


async def serve_paused(bundle, contents, answers, state):
    async with open_service(Settings([bundle.path], state=state, workers=1)) as service:
        await service.watch.set_paused(bundle.version, True, "admin")
        cases = [await service.intake.submit("ris", bundle, each, None) for each in contents]
        by_id = {case.id: answer for case, answer in zip(cases, answers, strict=True)}
        while case := await service.queue.claim("ada", None):
            await service.queue.read(case, "ada", case.lease.token, by_id[case.id], can_peek=False)
        await service.watch.catch_up()
        return [case.result.prediction for case in cases], (await service.reports())[0]


@pytest.mark.parametrize("problem", [values, findings, masks, laplace])
def test_live_labels_give_coverage_and_a_new_bundle(problem, tmp_path, monkeypatch):
    bundle, contents, answers, holds = problem(tmp_path)
    predictions, report = asyncio.run(serve_paused(bundle, contents, answers, tmp_path / "state"))
    expected = np.mean([*map(holds, predictions, answers, strict=True)]) if holds else np.nan
    assert report.groups[0].coverage.value == pytest.approx(expected, nan_ok=True)

    def recalibrate(name):
        places = bundle.path, tmp_path / name, tmp_path / "state"
        return recalibration.recalibrate(*places, None, 0.0, "cpu", Progress())

    assert recalibrate("new").manifest.certificate.certification_cases == len(contents) * 2 // 3
    if problem is laplace:
        monkeypatch.setattr(recalibration.kept, "show", lambda *_: (contents[0], "image/png"))
        with pytest.raises(SetupError, match="do not give the results"):
            recalibrate("false")
