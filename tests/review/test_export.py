import csv

import numpy as np
import pytest
from PIL import Image

from loadtests.servers import Triagate
from tests.programs import invoke
from tests.review.readers import Reader, send
from tests.support import CLASSES, bars, write_project
from triagate.errors import SetupError
from triagate.library import build


def test_an_export_is_ranked_trains_and_cannot_certify(audited, tmp_path, monkeypatch):
    def run(*arguments):
        assert invoke(*arguments).exit_code == 0

    monkeypatch.chdir(tmp_path)
    (images, labels), sent = bars(40, seed=9), {}
    with Triagate([audited.path], tmp_path / "state", "--no-second-reads") as server:
        reader = Reader(server, "reader")
        for image, label in zip(images, labels, strict=True):
            sent[send(server, image)] = image, CLASSES[label]
            reader.read(label=CLASSES[label])
        overruled, (image, label) = next(iter(sent.items()))
        sent[overruled] = image, next(name for name in CLASSES if name != label)
        server.http.post(f"/cases/{overruled}/truth", json={"label": sent[overruled][1]})
        send(server, images[0])
        reader.read(outcome="cannot_tell")
        run("export", "audited", "--state", "state", "--out", "export")

    rows = list(csv.DictReader((tmp_path / "export/labels.csv").read_text().splitlines()))
    assert len(rows) == 40
    assert (np.diff([float(row["epistemic"]) for row in rows]) <= 0).all()
    for row in rows:
        image, label = sent[row["case_id"]]
        assert row["label"] == label
        assert np.array_equal(Image.open(tmp_path / "export" / row["file"]), image)

    run("train", "--data", "export/labels.csv", "--out", "trained", "--epochs", "1")
    toml, _ = write_project(tmp_path / "project", count=1)
    for data in ("export", "export/labels.csv"):
        with pytest.raises(SetupError, match="not a sample of your patients"):
            build(toml, tmp_path / data, tmp_path / "bundle")
