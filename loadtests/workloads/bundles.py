"""A workload's bundles, and how well each does on held-out cases."""

import json

import numpy as np

from loadtests.workloads.workload import made
from triagate.bundle import open_bundle
from triagate.library import build, predict
from triagate.pipeline import Gate


class Bundles:
    """`tuned` is a default build."""

    def __init__(self, workload, folder):
        self._workload = workload
        self.folder = made(folder, self._build_and_judge)
        self.exact, self.tuned = self.folder / "exact", self.folder / "tuned"
        self.quality = json.loads((self.folder / "quality.json").read_text())
        self.precision = str(Gate(open_bundle(self.tuned), "cpu").ladder.name)

    @property
    def float32(self):
        """One that stops early, and has no reduced precision."""
        out = self.folder / "float32"
        return out if out.exists() else self._build(out, precision="float32")

    def _build_and_judge(self, folder):
        print(f"Building the bundles of {self._workload.name}.", flush=True)
        quality = {
            name: _quality(self._build(folder / name, exact=name == "exact"), self._workload)
            for name in ("exact", "tuned")
        }
        (folder / "quality.json").write_text(json.dumps(quality))

    def _build(self, out, **options):
        toml, labelled = self._workload.model / "model.toml", self._workload.labelled
        return build(toml, labelled, out, split="val", device="cpu", **options).path


def _quality(bundle, workload):
    """On the test split, with rates in percent."""
    labels = np.array(workload.spec.classes)[np.load(workload.labelled)["test_labels"].ravel()]
    results = list(predict(bundle, workload.labelled, split="test", device="cpu"))
    return {
        "cases": len(results),
        "accuracy": 100 * np.mean(labels == [result["prediction"]["label"] for result in results]),
        "acceptance": 100 * np.mean([result["decision"] == "accept" for result in results]),
        "passes": np.mean([result["passes"] for result in results]),
    }
