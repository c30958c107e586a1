import numpy as np
import pytest
import scipy.special
import torch

from triagate.runtime.augmented import Augmented
from triagate.runtime.tiled import Tiled
from triagate.spec import InputSpec
from triagate.stats.laplace import fit_posterior


class Function:
    device = "cpu"

    def __init__(self, function):
        self.function = function

    def start(self, tensors):
        return [tensors[None]]

    def run(self, state, draws):
        outputs = np.array(self.function(state[0][0]))
        return outputs.reshape(len(outputs), 1, -1), np.zeros((len(outputs), 1))


def outputs_of(member, tensors):
    return member.run(member.start(tensors), range(1))[0].reshape(
        len(tensors), -1, *tensors.shape[2:]
    )


@pytest.mark.parametrize(
    ("size", "tile", "overlap"),
    [
        ((37, 20, 45), (16, 20, 12), 0.25),
        ((33, 40, 17), (16, 16, 16), 0.5),
        ((50, 64), (16, 32), 0),
    ],
)
@torch.no_grad()
def test_tiling_agrees_with_monai(size, tile, overlap, monkeypatch):
    # MONAI 1.6 imports a decorator that torch 2.16 no longer has. Its tiling does not use it.
    monkeypatch.setattr(torch.jit, "interface", lambda kind: kind, raising=False)
    from monai.inferers import sliding_window_inference

    torch.manual_seed(0)
    layer = getattr(torch.nn, f"Conv{len(size)}d")(2, 3, 5, padding=2)
    volume = torch.randn(1, 2, *size)
    expected = sliding_window_inference(volume, tile, 1, layer, overlap, mode="gaussian")
    member = Tiled(Function(lambda part: layer(torch.from_numpy(part)).numpy()), tile, overlap)
    assert np.abs(outputs_of(member, volume.numpy()) - expected.numpy()).max() < 1e-4


@pytest.mark.parametrize(
    "name",
    ["hflip", "vflip", "rot90", "rot270&hflip", "shift:2,-3", "rotate:12", "rot180&shift:1,1"],
)
def test_geometry_is_undone_before_maps_are_averaged(name):
    rows, columns = np.mgrid[:32, :32]
    tensors = np.float32([[rows + 2 * columns]])
    spec, identity = InputSpec(kind="image", size=[32, 32]), Function(lambda part: part)
    assert np.abs(outputs_of(Augmented(identity, name, spec, False), tensors) - tensors).max() > 1
    undone = outputs_of(Augmented(identity, name, spec, True), tensors)
    assert undone[..., 8:-8, 8:-8] == pytest.approx(tensors[..., 8:-8, 8:-8], abs=1e-3)


def test_intensity_changes_are_in_pixel_units():
    spec, tensors = InputSpec(kind="image", size=[1, 2], std=[0.5]), np.float32([[[[0, 1]]]])
    member = Augmented(Function(lambda part: part), "brightness:0.1&contrast:2", spec, True)
    assert outputs_of(member, tensors).ravel() == pytest.approx([-0.3, 1.7])


def test_laplace_is_bayesian_linear_regression_where_that_is_exact():
    from sklearn.linear_model import BayesianRidge

    random = np.random.default_rng(0)
    rows, new = random.normal(size=(400, 6)), random.normal(size=(20, 6)) * 5
    rows -= rows.mean(axis=0)
    oracle = BayesianRidge(tol=1e-10).fit(
        rows, rows @ random.normal(size=6) + random.normal(size=400)
    )
    posterior = fit_posterior(rows, oracle.predict(rows)[:, None], np.array([[oracle.alpha_]]))
    expected = (new @ oracle.sigma_ * new).sum(axis=1) + 1 / (400 * oracle.alpha_)
    assert posterior.spread(new)[:, 0] ** 2 == pytest.approx(expected, rel=1e-3)


def test_laplace_doubts_more_far_from_its_data():
    random = np.random.default_rng(0)
    rows = random.normal(size=(300, 4)) * [3, 3, 0.05, 0.05]
    logits = rows @ random.normal(size=(4, 3))
    chances = scipy.special.softmax(logits, axis=1)
    posterior = fit_posterior(rows, logits, np.diag(chances.mean(0)) - chances.T @ chances / 300)
    assert posterior.spread(rows + np.array([0, 0, 3, 0])).min() > posterior.spread(rows).mean()
