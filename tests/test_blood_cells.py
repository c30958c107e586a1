"""The whole path on real blood cells."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from loadtests.servers import Triagate
from tests.support import ROOT, encode, real_data
from triagate.library import build, predict


@pytest.fixture(scope="module")
def blood(tmp_path_factory):
    folder = shutil.copytree(
        ROOT / "models" / "blood-cells", tmp_path_factory.mktemp("b") / "model"
    )
    with (folder / "model.toml").open("a") as toml:
        toml.write("coverage = 0.99\n")
    return build(folder / "model.toml", real_data("blood.npz"), folder / "bundle", split="val")


def test_the_test_split_over_http(blood, redis, tmp_path):
    data = np.load(real_data("blood.npz"))
    contents = [encode(image) for image in data["test_images"]]
    truth = data["class_names"][data["test_labels"].ravel()]
    with Triagate([blood.path], tmp_path / "state", "--redis-url", redis.url) as server:

        def send(content):
            return server.http.post("/predict", content=content).json()

        with ThreadPoolExecutor(16) as threads:
            replies = list(threads.map(send, contents))
        accepted = np.array([reply["decision"] == "accept" for reply in replies])
        wrong = truth != [reply["prediction"]["label"] for reply in replies]
        assert accepted.mean() >= 0.9
        assert wrong[accepted].mean() <= 0.02
        sets = [reply["prediction"]["set"] for reply in replies]
        assert np.mean([label in held for label, held in zip(truth, sets, strict=True)]) >= 0.98
        assert np.mean([len(held) for held in sets]) < 1.5

        deferred = {reply["case_id"] for reply in replies if reply["decision"] == "review"}
        assert all(redis.client.exists(f"triagate:record:case:{case}") for case in deferred)
        server.stop()
        server.start()
        while (claim := server.http.post("/reviews/claim")).status_code == 200:
            case_id, body = (
                claim.json()["case_id"],
                {"label": "monocyte", "lease": claim.json()["lease"]},
            )
            assert server.http.post(f"/reviews/{case_id}/verdict", json=body).status_code == 200
            deferred.discard(case_id)
        assert not deferred

        for before, alone in zip(replies[:200], map(send, contents[:200]), strict=True):
            assert alone["decision"] == before["decision"]
            expected = pytest.approx(before["prediction"]["probabilities"], abs=1e-4)
            assert alone["prediction"]["probabilities"] == expected


def test_retinas_are_not_taken_for_blood_cells(blood):
    retina = real_data("retina.npz")
    lines = [
        line
        for part in ("train", "val", "test")
        for line in predict(blood.path, retina, split=part)
    ]
    assert np.mean([line["decision"] == "accept" for line in lines]) <= 0.02
