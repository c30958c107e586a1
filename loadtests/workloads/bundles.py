"""A workload's bundles, and how well each does on held-out cases."""

import json
import shutil

import numpy as np

from loadtests.workloads.workload import made
from triagate.bundle import open_bundle
from triagate.library import build, predict
from triagate.pipeline import Gate


class Bundles:
    """`tuned` is a default build, and `float32` is the same without its faster ladders."""

    def __init__(self, workload, folder):
        self.folder = made(folder, lambda draft: _build(workload, draft))
        self.exact, self.tuned, self.float32 = (
            self.folder / name for name in ("exact", "tuned", "float32")
        )
        self.quality = json.loads((self.folder / "quality.json").read_text())
        self.precision = str(Gate(open_bundle(self.tuned), "cpu").ladder.name)


def _build(workload, folder):
    print(f"Building the bundles of {workload.name}.", flush=True)
    toml, quality = workload.model / "model.toml", {}
    for name in ("exact", "tuned"):
        out = folder / name
        build(toml, workload.labelled, out, split="val", exact=name == "exact", device="cpu")
        quality[name] = _quality(out, workload)
    (folder / "quality.json").write_text(json.dumps(quality))
    manifest = shutil.copytree(folder / "tuned", folder / "float32") / "bundle.json"
    content = json.loads(manifest.read_text())
    manifest.write_text(json.dumps(content | {"ladders": content["ladders"][:1]}))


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
