"""Train an example model and export it with its dropout kept.

python models/train.py blood-cells --data blood.npz
python models/train.py chest-xray --data pneumoniamnist.npz
python models/train.py breast-cytology
"""

import argparse
import math
from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_breast_cancer
from torch import nn

from triagate.demo import holdout
from triagate.onboarding.export import export_onnx

HERE = Path(__file__).parent


def cnn(channels, classes):
    """Three blocks of 32, 64 and 128 channels, each followed by dropout."""
    layers = []
    for width in (32, 64, 128):
        layers += [
            nn.Conv2d(channels, width, 3, padding=1, bias=False),
            nn.BatchNorm2d(width),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Dropout(0.1),
        ]
        channels = width
    head = [nn.Flatten(), nn.Linear(128 * 3 * 3, 128), nn.ReLU(), nn.Linear(128, classes)]
    return nn.Sequential(*layers, *head)


class Standardise(nn.Module):
    """Keeps the table's scaling inside the graph, so that callers send raw measurements."""

    def __init__(self, rows):
        super().__init__()
        self.register_buffer("mean", rows.mean(0))
        self.register_buffer("std", rows.std(0))

    def forward(self, rows):
        return (rows - self.mean) / self.std


def mlp(rows):
    hidden = [nn.Linear(30, 64), nn.ReLU(), nn.Dropout(0.2), nn.Linear(64, 32), nn.ReLU()]
    return nn.Sequential(Standardise(rows), *hidden, nn.Dropout(0.2), nn.Linear(32, 2))


def as_tensor(images):
    pixels = torch.from_numpy(images).reshape(len(images), 28, 28, -1).permute(0, 3, 1, 2)
    return (pixels / 255 - 0.5) / 0.5


def shift(batch):
    down, right = torch.randint(5, (2,)).tolist()
    padded = nn.functional.pad(batch, (2, 2, 2, 2), mode="replicate")
    return padded[:, :, down : down + 28, right : right + 28]


def turn_and_shift(batch):
    """A cell has no up or down, so each eighth of a batch gets another of its symmetries."""
    parts = [part.rot90(n % 4, (2, 3)) for n, part in enumerate(batch.chunk(8))]
    return shift(torch.cat([part.flip(3) if n > 3 else part for n, part in enumerate(parts)]))


def fit(model, inputs, labels, epochs, augment=None):
    labels = torch.from_numpy(labels).long().flatten()
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    steps = epochs * math.ceil(len(inputs) / 64)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=steps)
    for epoch in range(epochs):
        total = 0.0
        for rows in torch.randperm(len(inputs)).split(64):
            batch = augment(inputs[rows]) if augment else inputs[rows]
            loss = nn.functional.cross_entropy(model(batch), labels[rows])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
            total += loss.item() * len(rows)
        print(f"epoch {epoch + 1}/{epochs}: loss {total / len(inputs):.4f}", flush=True)
    return model, inputs[:2].contiguous()


def blood_cells(path):
    data = np.load(path)
    images = as_tensor(data["train_images"])
    trained = fit(cnn(3, 8), images, data["train_labels"], epochs=60, augment=turn_and_shift)
    export_onnx(*trained, HERE / "blood-cells" / "cnn.onnx", keep_dropout=True)


def chest_xray(path):
    data = np.load(path)
    rows = holdout.chest_xray(data["train_images"]).train
    images = as_tensor(data["train_images"][rows])
    trained = fit(cnn(1, 2), images, data["train_labels"][rows], epochs=40, augment=shift)
    export_onnx(*trained, HERE / "chest-xray" / "cnn.onnx", keep_dropout=True)


def breast_cytology(_):
    table, labels = load_breast_cancer(return_X_y=True)
    rows = holdout.breast_cytology(table).train
    inputs = torch.from_numpy(table[rows]).float()
    trained = fit(mlp(inputs), inputs, labels[rows], epochs=40)
    export_onnx(*trained, HERE / "breast-cytology" / "mlp.onnx", keep_dropout=True)


RECIPES = {"blood-cells": blood_cells, "chest-xray": chest_xray, "breast-cytology": breast_cytology}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", choices=RECIPES)
    parser.add_argument("--data", type=Path, help="the .npz file of an image model")
    arguments = parser.parse_args()
    if arguments.data is None and arguments.model != "breast-cytology":
        parser.error(f"{arguments.model} needs --data")
    torch.manual_seed(0)
    RECIPES[arguments.model](arguments.data)
