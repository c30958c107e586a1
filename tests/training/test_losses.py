"""The losses against SciPy's and torch's own distributions, and the augmentation's geometry."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy import stats

from triagate.training import objectives
from triagate.training.augmenting import augment
from triagate.training.variational import divergence, make_variational

SPEC = SimpleNamespace(classes=[], policy=SimpleNamespace(coverage=0.8))
LABELS = torch.tensor(np.random.default_rng(0).normal(300, 50, 500))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_the_served_evidence_is_the_student_t_that_was_fitted():
    objective, raw = objectives.NormalInverseGamma(SPEC, LABELS), torch.randn(500, 4)
    gamma, nu, alpha, beta = objective(raw).numpy().T
    truth, scale = LABELS.numpy(), objective.scale
    surprise = -stats.t.logpdf(truth, 2 * alpha, gamma, np.sqrt(beta * (1 + nu) / (nu * alpha)))
    penalty = 0.01 * np.abs(truth - gamma) / scale * (2 * nu + alpha)
    expected = np.mean(surprise + penalty) - np.log(scale)
    assert objective.loss(raw, LABELS).item() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("kind", "best"),
    [
        (objectives.Gaussian, [LABELS.mean().item(), LABELS.var().item()]),
        (objectives.Pinball, np.quantile(LABELS.numpy(), [0.1, 0.5, 0.9]).tolist()),
    ],
)
def test_a_constant_is_fitted_to_the_labels_own_statistics(kind, best):
    objective, raw = kind(SPEC, LABELS), torch.zeros(1, len(best), requires_grad=True)
    optimiser = torch.optim.SGD([raw], lr=1.5 if kind is objectives.Pinball else 0.3)
    for _ in range(400):
        optimiser.zero_grad()
        objective.loss(raw.expand(500, -1), LABELS).backward()
        optimiser.step()
    assert objective(raw)[0].tolist() == pytest.approx(best, rel=0.02)


def test_the_divergence_is_a_tenth_of_the_gaussian_kl():
    layer = torch.nn.Linear(5, 3)
    posterior = torch.distributions.Normal(layer.weight.detach().clone(), 0.005)
    assert divergence(layer) == 0
    make_variational(layer)
    expected = torch.distributions.kl_divergence(posterior, torch.distributions.Normal(0, 0.1))
    assert divergence(layer).item() == pytest.approx(expected.sum().item() / 10, rel=1e-4)


@pytest.mark.parametrize("size", [(16, 16), (9, 20), (5, 8, 8)])
@pytest.mark.parametrize("symmetry", ["none", "mirror", "all"])
def test_a_mask_moves_with_its_image(size, symmetry):
    masks = torch.randint(3, (16, *size), dtype=torch.uint8)
    images, moved = augment(masks[:, None].float(), masks, symmetry)
    assert torch.equal(images[:, 0].round(), moved)
    assert not torch.equal(moved, masks.float())


def test_left_stays_left_unless_the_user_says_that_it_may_not():
    ramps = torch.arange(16.0).expand(64, 1, 16, 16)
    for symmetry, mirrored in [("none", False), ("mirror", True)]:
        images, _ = augment(ramps, torch.zeros(64), symmetry)
        assert (images[..., 0] > images[..., -1]).any() == mirrored
