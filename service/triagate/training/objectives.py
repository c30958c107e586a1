"""What a network's last layer means: the loss that trains it, and the output that is served."""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn
from torch.nn import functional

from triagate.spec import Spec

_TINY = 1e-4


class Objective(nn.Module, ABC):
    """Called on the last layer's values, it gives what `model.output` promises."""

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.width = len(spec.classes)

    def forward(self, raw: Tensor) -> Tensor:
        return raw

    @abstractmethod
    def loss(self, raw: Tensor, truth: Tensor) -> Tensor:
        """The mean over a batch's labels."""


class CrossEntropy(Objective):
    def loss(self, raw: Tensor, truth: Tensor) -> Tensor:
        return functional.cross_entropy(raw, truth.long())


class Findings(Objective):
    """A label that is NaN is unknown, and teaches nothing."""

    def loss(self, raw: Tensor, truth: Tensor) -> Tensor:
        known = ~truth.isnan()
        total = functional.binary_cross_entropy_with_logits(
            raw[known], truth[known].float(), reduction="sum"
        )
        return total / known.sum().clamp(min=1)


class Dice(CrossEntropy):
    """Soft Dice of each structure over the batch, steadied by cross-entropy."""

    def loss(self, raw: Tensor, truth: Tensor) -> Tensor:
        found = raw.softmax(dim=1).movedim(1, -1).reshape(-1, self.width)
        drawn = functional.one_hot(truth.long().flatten(), self.width)
        dice = (2 * (found * drawn).sum(dim=0) + 1) / ((found + drawn).sum(dim=0) + 1)
        return super().loss(raw, truth) + 1 - dice[1:].mean()


class Dirichlet(Objective):
    """Expected cross-entropy, with a penalty on wrong evidence (Sensoy et al. 2018)."""

    def forward(self, raw: Tensor) -> Tensor:
        # Softplus grows too slowly to reach the evidence that a clear case deserves.
        return raw.clamp(max=15).exp()

    def loss(self, raw: Tensor, truth: Tensor) -> Tensor:
        alpha = self.forward(raw).double() + 1
        right = functional.one_hot(truth.long(), self.width).bool()
        expected = alpha.sum(dim=1).digamma() - alpha[right].digamma()
        wrong, flat = (
            torch.distributions.Dirichlet(each, validate_args=False)
            for each in (alpha.masked_fill(right, 1), torch.ones_like(alpha))
        )
        penalty = torch.distributions.kl_divergence(wrong, flat)
        return (expected + 0.05 * penalty).mean()


class Regression(Objective):
    """Learns standardised labels, and answers in the labels' own units."""

    values: int

    def __init__(self, spec: Spec, labels: Tensor) -> None:
        super().__init__(spec)
        self.width = self.values
        self.centre, self.scale = float(labels.mean()), float(labels.std()) or 1.0

    def loss(self, raw: Tensor, truth: Tensor) -> Tensor:
        standard = (truth.reshape(-1, 1) - self.centre) / self.scale
        return self.misfit(raw, standard.float()).mean()

    @abstractmethod
    def misfit(self, raw: Tensor, truth: Tensor) -> Tensor: ...


class Gaussian(Regression):
    values = 2

    def forward(self, raw: Tensor) -> Tensor:
        mean, variance = raw[:, :1], _positive(raw[:, 1:])
        return torch.cat([mean * self.scale + self.centre, variance * self.scale**2], dim=1)

    def misfit(self, raw: Tensor, truth: Tensor) -> Tensor:
        return functional.gaussian_nll_loss(raw[:, :1], truth, _positive(raw[:, 1:]))


class Pinball(Regression):
    """The median, and the two quantiles that hold `policy.coverage` between them."""

    values = 3

    def __init__(self, spec: Spec, labels: Tensor) -> None:
        super().__init__(spec, labels)
        tail = (1 - spec.policy.coverage) / 2
        self.levels = [tail, 0.5, 1 - tail]

    def forward(self, raw: Tensor) -> Tensor:
        return self._ordered(raw) * self.scale + self.centre

    def misfit(self, raw: Tensor, truth: Tensor) -> Tensor:
        miss, levels = truth - self._ordered(raw), torch.tensor(self.levels)
        return torch.maximum(levels * miss, (levels - 1) * miss)

    def _ordered(self, raw: Tensor) -> Tensor:
        below, middle, above = _positive(raw[:, :1]), raw[:, 1:2], _positive(raw[:, 2:])
        return torch.cat([middle - below, middle, middle + above], dim=1)


class NormalInverseGamma(Regression):
    """Student's t likelihood, with a penalty on evidence for a miss (Amini et al. 2020)."""

    values = 4

    def forward(self, raw: Tensor) -> Tensor:
        gamma, nu, alpha, beta = self._parameters_of(raw)
        return torch.cat([gamma * self.scale + self.centre, nu, alpha, beta * self.scale**2], dim=1)

    def misfit(self, raw: Tensor, truth: Tensor) -> Tensor:
        gamma, nu, alpha, beta = self._parameters_of(raw)
        omega, miss = 2 * beta * (1 + nu), (truth - gamma).abs()
        surprise = (
            (math.pi * omega / nu).log() / 2
            + (alpha + 0.5) * (nu * miss.square() / omega).log1p()
            + alpha.lgamma()
            - (alpha + 0.5).lgamma()
        )
        return surprise + 0.01 * miss * (2 * nu + alpha)

    def _parameters_of(self, raw: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        nu, excess, beta = (_positive(raw[:, column : column + 1]) for column in (1, 2, 3))
        return raw[:, :1], nu, 1 + excess, beta


_REGRESSIONS: dict[str, type[Regression]] = {
    "mean_variance": Gaussian,
    "quantiles": Pinball,
    "evidence": NormalInverseGamma,
}
_OTHERS: dict[str, type[Objective]] = {
    "classification": CrossEntropy,
    "multilabel": Findings,
    "segmentation": Dice,
}


def objective_for(spec: Spec, labels: Tensor) -> Objective:
    """`labels` are the training cases', and only regression reads them."""
    if spec.task == "regression":
        return _REGRESSIONS[spec.model.output](spec, labels.double())
    if spec.model.output == "evidence":
        return Dirichlet(spec)
    return _OTHERS[spec.task](spec)


def _positive(raw: Tensor) -> Tensor:
    return functional.softplus(raw) + _TINY
