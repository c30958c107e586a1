"""Rebuild the shipped bundle from the 1,500 training images that the model never saw.

python models/chest-xray/make_bundle.py pneumoniamnist.npz
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from triagate.build.wording import describe_certificate
from triagate.demo import holdout
from triagate.library import build

here, data = Path(__file__).parent, np.load(sys.argv[1])
rows = holdout.chest_xray(data["train_images"]).build
with tempfile.TemporaryDirectory() as folder:
    labelled = Path(folder, "labelled.npz")
    np.savez(labelled, images=data["train_images"][rows], labels=data["train_labels"][rows])
    # In float32 alone, so that it answers alike wherever it is cloned.
    toml, out = here / "model.toml", here / "bundle"
    bundle = build(toml, labelled, out, precision="float32", force=True, device="cpu")
print(describe_certificate(bundle.manifest))
