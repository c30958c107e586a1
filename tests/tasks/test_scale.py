"""Large inputs and data sets, judged by memory and by work done, and never by the clock."""

import subprocess
import sys
import tracemalloc

import numpy as np
import psutil
import pytest

from loadtests.wide.models import Model
from triagate.datasets import open_samples, packed
from triagate.datasets.reading import in_order
from triagate.inputs import Grid, Prepared
from triagate.spec import read_spec
from triagate.tasks import Calibration, maps, task_for


def peak_bytes(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def segmenter(folder, classes):
    spec = read_spec(Model(folder / "model", "segmentation", classes=classes).toml)
    return task_for(spec, Calibration(cutoffs=[0.1] * (classes - 1)))


def test_two_passes_over_a_volume_take_under_40_bytes_a_voxel(tmp_path):
    task = segmenter(tmp_path, 2)
    outputs = np.random.default_rng(0).standard_normal((1, 1, 2, 128, 128, 128), np.float32)

    def infer():
        tally = task.tally(outputs)
        tally += task.tally(outputs)
        task.estimate(tally)

    assert peak_bytes(infer) < 40 * 128**3


def test_restoring_a_mask_does_not_hold_a_map_for_each_class(tmp_path):
    task, side = segmenter(tmp_path, 30), 512
    outputs = np.random.default_rng(0).standard_normal((1, 2, 30, 16, 16), np.float32)
    estimate = task.estimate(task.tally(outputs))
    case = Prepared(outputs, False, grid=Grid((side, side), (16, 16), (16, 16)))
    assert peak_bytes(lambda: task.predictions(estimate, [case])) < 45 * side**2


def test_an_estimate_does_not_depend_on_its_blocks(tmp_path, monkeypatch):
    task = segmenter(tmp_path, 3)
    outputs = np.random.default_rng(0).standard_normal((3, 4, 3, 70, 90), np.float32)
    outputs[1, :, 0, :40] += 50
    outputs[2, 0, 0, 69, 0] = -np.inf
    several = task.estimate(task.tally(outputs))
    monkeypatch.setattr(maps, "_BLOCK_VALUES", 2**30)
    for ours, whole in zip(several, task.estimate(task.tally(outputs)), strict=True):
        np.testing.assert_allclose(ours, whole, rtol=1e-6)
    assert np.isnan(several.score).tolist() == [False, False, True]


def test_a_large_npz_does_not_stay_in_memory_as_it_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(packed, "MAX_IN_MEMORY", 2**20)
    images = np.arange(128, dtype=np.uint8).repeat(512**2).reshape(128, 512, 512)
    np.savez(tmp_path / "data.npz", images=images)
    spec = read_spec(Model(tmp_path / "model").toml)
    samples = open_samples(tmp_path / "data.npz", spec, None, labelled=False)
    before = psutil.Process().memory_info().shared
    assert [sample.decode().values.max() for sample in samples] == list(range(128))
    assert psutil.Process().memory_info().shared - before < images.nbytes / 4


@pytest.mark.parametrize("slow", [False, True])
def test_work_is_in_order_and_only_a_little_ahead(slow):
    taken = []
    items = (taken.append(number) or number for number in range(50))
    for place, outcome in enumerate(in_order(lambda number: -number, items, 3, slow)):
        assert outcome == -place
        assert len(taken) <= place + 4
    assert len(taken) == 50


def test_deciding_a_case_imports_neither_scipy_nor_scikit_learn(bundle):
    code = """
import sys, numpy, pathlib
from triagate import bundle, inputs, pipeline
gate = pipeline.Gate(bundle.open_bundle(pathlib.Path(sys.argv[1])))
gate.decide([inputs.Prepared(numpy.ones(gate.spec.input.shape, "float32"), False)])
sys.exit(" ".join({"scipy", "sklearn"} & set(sys.modules)) or None)
"""
    subprocess.run([sys.executable, "-c", code, bundle.path], check=True)
