"""Small networks with every kind of randomness. They are also factories for `arch`."""

import torch
from torch import nn
from torch.nn import functional


class Residual(nn.Module):
    """Functional and channel dropout, and stochastic depth as torchvision and timm write it."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(1, 6, 3, padding=1), nn.BatchNorm2d(6), nn.ReLU())
        self.channels = nn.Dropout2d(0.3)
        self.blocks = nn.ModuleList(nn.Conv2d(6, 6, 3, padding=1) for _ in range(2))
        self.head = nn.Linear(6, 3)
        self.stem[1].running_mean.fill_(0.3)

    def forward(self, images):
        hidden = self.channels(self.stem(images))
        for block in self.blocks:
            branch = block(hidden).relu()
            if self.training:
                branch = branch * branch.new_empty(branch.size(0), 1, 1, 1).bernoulli_(0.6).div_(
                    0.6
                )
            hidden = hidden + branch
        return self.head(functional.dropout(hidden.amax((2, 3)), 0.4, self.training))


class UNet(nn.Module):
    """Its skip crosses from trunk to head, and it ends in a softmax only in eval mode."""

    def __init__(self, dimensions=2):
        super().__init__()
        conv, up = (getattr(nn, f"{name}{dimensions}d") for name in ("Conv", "ConvTranspose"))
        self.first = nn.Sequential(conv(1, 4, 3, padding=1), nn.GroupNorm(2, 4), nn.ReLU())
        self.down = nn.Sequential(conv(4, 8, 2, 2), nn.ReLU(), nn.Dropout(0.3), up(8, 4, 2, 2))
        drop = nn.Dropout(0.2, inplace=True)
        self.last = nn.Sequential(conv(8, 4, 3, padding=1), drop, conv(4, 3, 1))

    def forward(self, images):
        skip = self.first(images)
        scores = self.last(torch.cat([skip, self.down(skip)], 1))
        return scores if self.training else scores.softmax(1)


class Transformer(nn.Module):
    """Dropout inside fused attention, with the batch on the second axis."""

    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Conv2d(1, 8, 4, 4), nn.Linear(8, 3)
        self.attention = nn.MultiheadAttention(8, 2, dropout=0.3)

    def forward(self, images):
        tokens = self.embed(images).flatten(2).permute(2, 0, 1)
        attended, _ = self.attention(tokens, tokens, tokens, need_weights=False)
        return self.head((tokens + attended).mean(0))


class Variational(nn.Module):
    def __init__(self, shape, style):
        super().__init__()
        self.mu, self.style = nn.Parameter(torch.randn(shape) / 4), style
        self.rho = nn.Parameter(torch.randn(shape) - 2)
        self.register_buffer("epsilon", torch.zeros(shape))

    def forward(self, values):
        layer = functional.linear if self.mu.ndim == 2 else functional.conv2d
        sigma = functional.softplus(self.rho)
        if self.style == "local":
            mean, variance = layer(values, self.mu), layer(values**2, sigma**2)
            return mean + variance.sqrt() * torch.randn_like(mean)
        if self.style == "buffer":
            self.epsilon.normal_()
            return layer(values, self.mu + sigma * self.epsilon)
        return layer(values, self.mu + sigma * torch.randn_like(self.mu))


def bayesian(style="weights"):
    """With dropout too, which the method must leave off."""
    trunk = [nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Dropout2d(0.5)]
    middle = [Variational((5, 4, 3, 3), style), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    return nn.Sequential(*trunk, *middle, nn.Dropout(0.5), Variational((3, 5), style))


def certain():
    hidden = [nn.Conv2d(1, 16, 5), nn.ReLU(), nn.AdaptiveMaxPool2d(1), nn.Flatten()]
    return nn.Sequential(*hidden, nn.Linear(16, 3))


class Centred(nn.Module):
    """It mixes the cases of a batch, so it is only right on one at a time."""

    def __init__(self):
        super().__init__()
        self.rest = certain()

    def forward(self, images):
        return self.rest(images - images.mean())
