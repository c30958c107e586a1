"""The reference networks: an MLP for tables, a CNN for images and volumes, a U-Net for masks."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

# By the number of spatial axes.
_CONVOLUTION = {2: nn.Conv2d, 3: nn.Conv3d}
_UPSAMPLING = {2: nn.ConvTranspose2d, 3: nn.ConvTranspose3d}
_NORM = {2: nn.BatchNorm2d, 3: nn.BatchNorm3d}
_POOL = {2: nn.MaxPool2d, 3: nn.MaxPool3d}

_HIDDEN = 128


class Network(nn.Module):
    """`last` stands apart so that it stays in float32 while `body` trains in less."""

    def __init__(self, body: nn.Module, last: nn.Module) -> None:
        super().__init__()
        self.body, self.last = body, last


def mlp(rows: Tensor, outputs: int, dropout: bool) -> Network:
    layers: list[nn.Module] = [_Standardise(rows)]
    for width in (rows.shape[1], _HIDDEN):
        layers += [nn.Linear(width, _HIDDEN), nn.ReLU(), *_dropout(0.2, dropout)]
    return Network(nn.Sequential(*layers), nn.Linear(_HIDDEN, outputs))


def cnn(shape: Sequence[int], outputs: int, dropout: bool) -> Network:
    channels, *size = shape
    axes = len(size)
    layers: list[nn.Module] = []
    for level in range(_halvings(size, down_to=4)):
        width = min(32 * 2**level, _HIDDEN)
        convolution, *activation = _block(axes, channels, width)
        # Pooling first leaves the norm a quarter of the work. The first block has no dropout, so
        # that every pass shares it.
        layers += [convolution, _POOL[axes](2, ceil_mode=True), *activation]
        layers += _dropout(0.15, dropout and (level > 0 or max(size) <= 8))
        channels, size = width, [math.ceil(side / 2) for side in size]
    layers += [nn.Flatten(), nn.Linear(channels * math.prod(size), _HIDDEN), nn.ReLU()]
    return Network(nn.Sequential(*layers), nn.Linear(_HIDDEN, outputs))


def unet(shape: Sequence[int], outputs: int, dropout: bool) -> Network:
    channels, *size = shape
    axes = len(size)
    widths = [min(8 * 2**level, 64) for level in range(_halvings(size, down_to=8) + 1)]
    body = nn.Sequential(*_block(axes, channels, widths[0]), _Level(axes, widths, dropout))
    return Network(body, _CONVOLUTION[axes](widths[0], outputs, 1))


class _Level(nn.Module):
    """One step down the U and back up, around all the steps below it."""

    def __init__(self, axes: int, widths: Sequence[int], dropout: bool) -> None:
        super().__init__()
        outer, inner, *deeper = widths
        self.below = nn.Sequential(
            _POOL[axes](2, ceil_mode=True),
            *_block(axes, outer, inner),
            *_block(axes, inner, inner),
            *([_Level(axes, widths[1:], dropout)] if deeper else []),
            *_dropout(0.2, dropout and (inner > 16 or not deeper)),
            _UPSAMPLING[axes](inner, outer, 2, stride=2),
        )
        self.merge = nn.Sequential(*_block(axes, 2 * outer, outer))

    def forward(self, features: Tensor) -> Tensor:
        coarse = self.below(features)
        for axis in range(2, features.ndim):
            if features.shape[axis] % 2:
                coarse = coarse.narrow(axis, 0, features.shape[axis])
        merged: Tensor = self.merge(torch.cat([features, coarse], dim=1))
        return merged


class _Standardise(nn.Module):
    """Keeps a table's scaling inside the graph, so that callers send raw measurements."""

    def __init__(self, rows: Tensor) -> None:
        super().__init__()
        spread = rows.double().std(dim=0).float()
        self.mean = nn.Buffer(rows.double().mean(dim=0).float())
        self.spread = nn.Buffer(torch.where(spread > 0, spread, 1))

    def forward(self, rows: Tensor) -> Tensor:
        return (rows - self.mean) / self.spread


def _block(axes: int, channels: int, width: int) -> list[nn.Module]:
    convolution = _CONVOLUTION[axes](channels, width, 3, padding=1, bias=False)
    return [convolution, _NORM[axes](width), nn.ReLU()]


def _dropout(rate: float, wanted: bool) -> list[nn.Module]:
    return [nn.Dropout(rate)] if wanted else []


def _halvings(size: Sequence[int], down_to: int) -> int:
    return max(1, math.ceil(math.log2(max(size) / down_to)))
