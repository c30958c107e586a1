"""Compiled graphs against torch itself, run with the same masks."""

import numpy as np
import pytest
import torch
from torch import nn

from tests.support import SIZE, write_project
from triagate.methods import compile_network
from triagate.runtime.loading import load_network
from triagate.runtime.network import Passes
from triagate.runtime.noise import normal, uniform
from triagate.spec import read_spec

pytestmark = pytest.mark.filterwarnings("ignore")
CASES = np.random.default_rng(0).normal(size=(5, 1, SIZE, SIZE)).astype(np.float32)


class Residual(nn.Module):
    """A skip that crosses from trunk to head, and a batch size taken in the trunk."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(1, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU())
        self.block = nn.Sequential(nn.Dropout(0.3), nn.Conv2d(4, 4, 3, padding=1), nn.ReLU())
        self.head = nn.Sequential(nn.Dropout(0.5), nn.Linear(4 * SIZE * SIZE, 3))
        self.stem[1].running_mean.fill_(0.3)
        self.stem[1].momentum = 0.0

    def forward(self, images):
        count, stem = images.size(0), self.stem(images)
        return self.head((stem + self.block(stem)).view(count, -1))


class Transformer(nn.Module):
    """With a class token, and the batch on the second axis."""

    def __init__(self):
        super().__init__()
        self.embed, self.token = nn.Conv2d(1, 8, 4, 4), nn.Parameter(torch.randn(1, 1, 8))
        self.attention, self.drop = nn.MultiheadAttention(8, 2), nn.Dropout(0.2)
        self.head = nn.Linear(8, 3)

    def forward(self, images):
        tokens = self.embed(images).flatten(2).permute(2, 0, 1)
        tokens = torch.cat([self.token.expand(-1, images.size(0), -1), tokens])
        tokens = self.drop(tokens.contiguous())
        return self.head((tokens + self.attention(tokens, tokens, tokens)[0])[0])


def export(model, path, exporter, batch):
    model.eval()
    for module in model.modules():
        if isinstance(module, nn.Dropout) or exporter == "legacy, all in training mode":
            module.train()
    if exporter == "dynamo":
        options = {"dynamic_shapes": None if batch else ({0: "batch"},)}
    else:
        options = {"dynamo": False, "dynamic_axes": None if batch else {"x": {0: "batch"}}}
        options |= {"training": torch.onnx.TrainingMode.PRESERVE, "do_constant_folding": False}
    example = torch.randn(batch or 2, 1, SIZE, SIZE)
    torch.onnx.export(model, (example,), path, input_names=["x"], verbose=False, **options)


def plain_passes(model, passes):
    """Whole runs of the torch model, on one case at a time."""
    model.eval()
    dropouts = [module for module in model.modules() if isinstance(module, nn.Dropout)]
    outputs = []
    for draw in range(passes):
        for site, module in enumerate(dropouts):
            module.forward = lambda x, key=f"0/0/{site}/{draw}", p=module.p: (
                x * torch.from_numpy(uniform(key, x.numel()) >= p).view(x.shape) / (1 - p)
            )
        outputs.append([model(torch.from_numpy(case[None]))[0].detach().numpy() for case in CASES])
    return np.swapaxes(outputs, 0, 1)


@pytest.mark.parametrize(
    ("architecture", "exporter", "batch", "batched"),
    [
        *[(Residual, tool, batch, True) for tool in ("dynamo", "legacy") for batch in (None, 1, 4)],
        (Residual, "legacy, all in training mode", None, True),
        (Transformer, "dynamo", None, True),
        (Transformer, "legacy", None, True),
        (Transformer, "dynamo", 1, False),
    ],
)
def test_sharing_the_trunk_equals_plain_passes(tmp_path, architecture, exporter, batch, batched):
    torch.manual_seed(0)
    model, (toml, _) = architecture(), write_project(tmp_path, count=1)
    export(model, tmp_path / "bars.onnx", exporter, batch)
    (folder := tmp_path / "compiled").mkdir()
    plan = compile_network(read_spec(toml), tmp_path, folder)

    run = Passes(load_network(plan, read_spec(toml), folder, "cpu", 1), CASES)
    outputs = np.concatenate([*run.advance(2), *run.advance(5)], axis=1)
    assert outputs == pytest.approx(plain_passes(model, 5), abs=1e-4)
    assert plan.members[0].batched == batched
    assert not any(b"test_onnx.py" in file.read_bytes() for file in folder.iterdir())


def test_the_noise_of_stored_bundles_never_changes():
    assert uniform("0/0/0/0", 3).tolist() == pytest.approx(
        [0.809714377, 0.904993355, 0.649721682], abs=1e-9
    )
    assert normal("0/0/0/0", 2).tolist() == pytest.approx([0.5373628, 0.6825794], abs=1e-6)
