"""Fine-tune the benchmark's ResNet-18 models on blood cells, in a few minutes of one core.

Only the train split is used. The aim is a model that is worth certifying, not the best one.
"""

import math

import numpy as np
import timm
import torch
from torch import nn

from triagate.onboarding.export import export_onnx

PRETRAINED = "resnet18.a1_in1k"
CLASSES, MEMBERS = 8, 5


def pretrained():
    model = timm.create_model(PRETRAINED, pretrained=True, num_classes=CLASSES)
    return model.to(memory_format=torch.channels_last)


def as_tensor(images, side):
    pixels = torch.from_numpy(images).permute(0, 3, 1, 2) / 127.5 - 1
    return nn.functional.interpolate(pixels, size=side, mode="bilinear")


def turned(images):
    """A cell has no up or down, so each eighth of a batch gets another of its symmetries."""
    parts = [np.rot90(part, n % 4, (1, 2)) for n, part in enumerate(np.array_split(images, 8))]
    return np.concatenate([part[:, ::-1] if n > 3 else part for n, part in enumerate(parts)])


def fit(model, inputs_of, labels, epochs, batch):
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.05, fused=True)
    steps = epochs * math.ceil(len(labels) / batch)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-3, steps, pct_start=0.15)
    for _ in range(epochs):
        for rows in torch.randperm(len(labels)).split(batch):
            loss = nn.functional.cross_entropy(model(inputs_of(rows.numpy())), labels[rows])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()


def draw(data, count, seed):
    torch.manual_seed(seed)
    rows = np.random.default_rng(seed).permutation(len(data["train_labels"]))[:count]
    return data["train_images"][rows], torch.from_numpy(data["train_labels"][rows]).long().ravel()


def export(model, side, path):
    model = model.to(memory_format=torch.contiguous_format).eval()
    export_onnx(model, torch.zeros(2, 3, side, side), path, keep_dropout=True)


def member(data, seed):
    images, labels = draw(data, 5120, seed)
    model = pretrained()
    fit(model, lambda rows: as_tensor(turned(images[rows]), 64), labels, epochs=1, batch=64)
    return model


def ensemble(data, folder):
    """Each member has its own seed, last layer and draw of the cases."""
    for seed in range(MEMBERS):
        export(member(data, seed), 64, folder / f"member{seed}.onnx")


def head_dropout(data, folder):
    """At 224 px only the last block learns, from features that are worked out once."""
    images, labels = draw(data, 2560, seed=0)
    model = pretrained()
    stem = [model.conv1, model.bn1, model.act1, model.maxpool]
    early = nn.Sequential(*stem, model.layer1, model.layer2, model.layer3)
    late = nn.Sequential(model.layer4, model.global_pool, nn.Dropout(0.2), model.fc)
    with torch.no_grad():
        for part in np.split(images[:320], 20):  # batch norm learns these images' statistics
            early(as_tensor(part, 224))
        early.eval()
        features = torch.cat([early(as_tensor(part, 224)) for part in np.split(images, 640)])
    fit(late, lambda rows: features[rows], labels, epochs=2, batch=32)
    export(nn.Sequential(early, late), 224, folder / "resnet18.onnx")
