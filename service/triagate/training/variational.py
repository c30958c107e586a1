"""Mean-field Gaussian weights: Bayes by Backprop (Blundell et al. 2015, arXiv 1505.05424)."""

import math

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

_PRIOR_SIGMA = 0.1
_FIRST_SIGMA = 0.005
# At full weight the prior drowns the data in a network with more weights than labels.
_TEMPERING = 0.1


class _Gaussian(nn.Module):
    """Draws a weight around its mean on every call, in the exported graph too."""

    def __init__(self, mean: Tensor) -> None:
        super().__init__()
        self.log_sigma = nn.Parameter(torch.full_like(mean, math.log(_FIRST_SIGMA)))

    def forward(self, mean: Tensor) -> Tensor:
        return mean + self.log_sigma.exp() * torch.randn_like(mean)


def make_variational(network: nn.Module) -> None:
    for layer in list(network.modules()):
        if isinstance(layer, nn.Linear | nn.Conv2d | nn.Conv3d):
            parametrize.register_parametrization(layer, "weight", _Gaussian(layer.weight))


def divergence(network: nn.Module) -> Tensor:
    """The ELBO's tempered KL from the prior, in nats. Zero for a network of plain weights."""
    total = torch.zeros(())
    for weight in network.modules():
        if isinstance(weight, parametrize.ParametrizationList):
            mean, log_sigma = weight.original, weight[0].get_parameter("log_sigma")
            moment = (mean.square() + (2 * log_sigma).exp()) / _PRIOR_SIGMA**2
            total = total + (math.log(_PRIOR_SIGMA) - log_sigma + (moment - 1) / 2).sum()
    return _TEMPERING * total
