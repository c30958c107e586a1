"""Random changes to a batch of images or volumes."""

import torch
from torch import Tensor

from triagate.training.recipe import Symmetry

_POSES = 8  # in one batch; a pose for every case would cost more than it gives


def augment(images: Tensor, truth: Tensor, symmetry: Symmetry) -> tuple[Tensor, Tensor]:
    """`images` is N x C x size. A truth of N x size is a mask, and moves with its image."""
    gain, offset = torch.rand(2, len(images), *[1] * (images.ndim - 1)) * 0.2 - 0.1
    images = images * (1 + gain) + offset
    if truth.shape[1:] != images.shape[2:]:
        return _pose(images, symmetry), truth
    moved = _pose(torch.cat([images, truth[:, None].float()], dim=1), symmetry)
    return moved[:, :-1], moved[:, -1]


def _pose(batch: Tensor, symmetry: Symmetry) -> Tensor:
    parts = []
    for part in batch.chunk(_POSES):
        for axis in range(2, batch.ndim):
            side = batch.shape[axis]
            reach = max(1, side // 14)
            places = (torch.arange(side) + torch.randint(-reach, reach + 1, ())).clamp(0, side - 1)
            flips = symmetry == "all" or (symmetry == "mirror" and axis == batch.ndim - 1)
            part = part.index_select(axis, places.flip(0) if flips and _toss() else places)
        turns = symmetry == "all" and batch.shape[-1] == batch.shape[-2]
        parts.append(part.transpose(-1, -2) if turns and _toss() else part)
    return torch.cat(parts)


def _toss() -> bool:
    return bool(torch.rand(()) < 0.5)
