"""The copy that is kept for a reader must replay as its original did, for each kind of input."""

import asyncio
import json

import numpy as np
import pytest
from msgspec.structs import replace

from tests.console.bundles import nifti
from tests.support import dicom, encode
from tests.tasks import test_regression, test_segmentation
from triagate import inputs
from triagate.audit.replay import replay
from triagate.cases import INPUT, Case
from triagate.errors import SetupError
from triagate.inputs.kept import keep
from triagate.pipeline import Gate
from triagate.review.ledger import open_ledger


def spots(shape):
    return test_segmentation.spots(shape, np.random.default_rng(7))[0]


def table(folder):
    bundle = test_regression.built(folder, "mean_variance")
    return bundle, json.dumps(dict.fromkeys(bundle.manifest.spec.input.columns, 0.3)).encode()


def measured_image(folder):
    keys = 'kind = "image"\nsize = [24, 24]\npercentiles = [1, 99]'
    pixels = spots((30, 24)).astype(np.uint16) * 5
    file = dicom(pixels, RescaleSlope=2, RescaleIntercept=-1000, WindowCenter=0, WindowWidth=90)
    return test_segmentation.built(folder, (24, 24), keys, [(24, 24)] * 12), file


def volume(folder):
    keys = 'kind = "volume"\ntile = [8, 8, 8]\npercentiles = [1, 99]'
    file = nifti(spots((14, 10, 9)).astype(np.int16) - 300)
    return test_segmentation.built(folder, (8, 8, 8), keys, [(14, 10, 9)] * 12), file


@pytest.mark.parametrize("make", [table, measured_image, volume])
def test_a_kept_input_replays(make, tmp_path, bundle):
    own, file = make(tmp_path)
    decoded = inputs.decode(file, spec := own.manifest.spec.input)
    ((result, files),) = Gate(own).decide([inputs.prepare(decoded, spec)])
    files[INPUT] = keep(decoded)
    paused = replace(result, decision="review", reasons=["paused", *result.reasons])
    case = Case(
        id="1", caller="w", created_at=0, digest="", result=paused, audit=True, audit_rate=1
    )

    async def run():
        async with open_ledger(tmp_path / "state", None) as ledger:
            stored = await ledger.add(case, files)
            assert (await replay(ledger, stored, own, None, "cpu")).differences == []
            with pytest.raises(SetupError, match="was decided by"):
                await replay(ledger, stored, bundle, None, "cpu")
            if spec.kind == "image":
                blank = files | {result.files["mask"]: encode(np.zeros((30, 24), np.uint8))}
                stored = await ledger.add(replace(case, id="2"), blank)
                (found,) = (await replay(ledger, stored, own, None, "cpu")).differences
                assert found.startswith("mask")

    asyncio.run(run())
