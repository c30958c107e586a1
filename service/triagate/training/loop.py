"""The one training loop. It is the first module here to need torch."""

import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from triagate.arrays import Rows
from triagate.build.labelled import Labelled
from triagate.build.progress import Progress
from triagate.errors import SetupError
from triagate.onboarding.export import export_onnx
from triagate.spec import Spec
from triagate.training import networks
from triagate.training.augmenting import augment
from triagate.training.objectives import Objective, objective_for
from triagate.training.recipe import Recipe
from triagate.training.variational import divergence, make_variational

_LARGEST_BATCH = 64
_BATCH_VALUES = 2**17
_LAYOUTS = {2: torch.channels_last, 3: torch.channels_last_3d}


def train_member(
    path: Path,
    seed: int,
    spec: Spec,
    recipe: Recipe,
    labelled: Labelled,
    rows: Rows,
    progress: Progress,
) -> None:
    """Train one network on `rows`, and write it to `path` as ONNX."""
    torch.manual_seed(seed)
    method = spec.uncertainty.method
    # Tables and their labels are small enough to hold; other inputs are read a batch at a time.
    tensors, labels = _read(spec, labelled, rows if spec.input.kind == "table" else rows[:1])
    if spec.task == "regression":
        labels = torch.cat([_read(spec, labelled, part)[1] for part in labelled.batches(rows)])
    objective, dropout = objective_for(spec, labels), method == "mc_dropout"
    if spec.input.kind == "table":
        network = networks.mlp(tensors, objective.width, dropout)
    else:
        make = networks.unet if spec.task == "segmentation" else networks.cnn
        network = make(spec.input.shape, objective.width, dropout)
    if method == "bayesian":
        make_variational(network)
    loss = _fit(network, objective, spec, recipe, labelled, rows, progress, path.name)
    progress.say(f"{path.name}: the last epoch's loss is {loss:.3f}.")
    export_onnx(nn.Sequential(network.body, network.last, objective), tensors, path, dropout)


def _fit(
    network: networks.Network,
    objective: Objective,
    spec: Spec,
    recipe: Recipe,
    labelled: Labelled,
    rows: Rows,
    progress: Progress,
    title: str,
) -> float:
    layout = _LAYOUTS.get(len(spec.input.shape) - 1)
    # Twice as fast where the processor has it, and many times slower where it has not.
    reduced = bool(layout) and torch.cpu._is_avx512_bf16_supported()
    size = np.clip(_BATCH_VALUES // math.prod(spec.input.shape), 2, _LARGEST_BATCH)
    if spec.task != "segmentation":  # one label a case is too few for BatchNorm in small batches
        size = max(size, 16)
    steps = max(1, len(rows) // int(size))
    decay = 0 if spec.uncertainty.method == "bayesian" else 0.05  # its prior does that job
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=decay, fused=True)
    peak = 1e-2 if spec.task == "segmentation" else 3e-3
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, peak, recipe.epochs * steps)

    total = 0.0
    for _ in progress.track(range(recipe.epochs), title):
        total = 0.0
        for order in torch.randperm(len(rows)).tensor_split(steps):
            tensors, truth = _read(spec, labelled, rows[order.numpy()])
            if layout:
                tensors, truth = augment(tensors, truth, recipe.symmetry)
                tensors = tensors.to(memory_format=layout)
            with torch.autocast("cpu", enabled=reduced):
                features = network.body(tensors)
            loss = objective.loss(network.last(features.float()), truth)
            loss = loss + divergence(network) / (len(rows) * truth[0].numel())
            optimiser.zero_grad()
            torch.autograd.backward(loss)
            nn.utils.clip_grad_norm_(network.parameters(), 2.0)
            optimiser.step()
            schedule.step()
            total += loss.item()
        if not math.isfinite(total):
            raise SetupError("Training diverged. Look for extreme values in the data.")
    return total / steps


def _read(spec: Spec, labelled: Labelled, rows: Rows) -> tuple[Tensor, Tensor]:
    batch = labelled.batch(rows)
    truth = [
        case.grid.to_model(label) if case.grid and spec.task == "segmentation" else label
        for case, label in zip(batch.cases, batch.truth, strict=True)
    ]
    return torch.from_numpy(batch.tensors), torch.from_numpy(np.array(truth))
