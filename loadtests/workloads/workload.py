"""A workload's model, labelled cases and request bodies, each made when first needed."""

import importlib
import shutil
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from loadtests.servers import ROOT
from loadtests.workloads import bodies
from triagate.demo import holdout
from triagate.spec import Spec


@dataclass
class Workload:
    name: str
    data: Path
    cache: Path
    shipped: str | None = None  # a folder of models/
    recipe: str | None = None  # or else the function of this package that trains the model
    make_bodies: Callable = bodies.blood_cells
    review_every: int | None = None  # the peers defer every nth case, whatever the model says

    @cached_property
    def model(self):
        """The folder of model.toml."""
        if self.shipped:
            return ROOT / "models" / self.shipped
        return made(self.cache / self.name, self._train)

    @cached_property
    def spec(self):
        return Spec.model_validate(tomllib.loads((self.model / "model.toml").read_text()))

    @cached_property
    def labelled(self):
        """An .npz of cases that the model never saw: `val` to build on, and `test` to judge by."""
        if self.shipped != "chest-xray":
            return self.data / "blood.npz"
        return made(self.cache / "chest-xray", self._divide_chest_xrays) / "labelled.npz"

    @cached_property
    def bodies(self):
        """A folder of files that are named by their numbers."""
        return made(self.cache / "bodies" / self.name, self._write_bodies)

    @property
    def example(self):
        return (self.bodies / "0").read_bytes()

    def _train(self, folder):
        print(f"Training the model of {self.name}, once.", flush=True)
        module, function = self.recipe.split(".")
        train = getattr(importlib.import_module(f"{__package__}.{module}"), function)
        train(dict(np.load(self.data / "blood.npz")), folder)
        shutil.copy(Path(__file__).with_name(f"{self.name}.toml"), folder / "model.toml")

    def _divide_chest_xrays(self, folder):
        # Not the published test split, which is shifted from the rest.
        data = dict(np.load(self.data / "pneumonia.npz"))
        rows, splits = holdout.chest_xray(data["train_images"]), {}
        for part in ("images", "labels"):
            train = data[f"train_{part}"]
            splits[f"val_{part}"] = train[rows.build]
            splits[f"test_{part}"] = np.concatenate([train[rows.demo], data[f"val_{part}"]])
        np.savez(folder / "labelled.npz", **splits)

    def _write_bodies(self, folder):
        for number, body in enumerate(self.make_bodies(self.data, self.spec.input.size[0])):
            (folder / str(number)).write_bytes(body)


def made(folder, make):
    """`folder`, which `make` fills if it is missing. An interrupted try does not count."""
    if not folder.exists():
        draft = folder.with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        make(draft)
        draft.rename(folder)
    return folder


def catalogue(data, cache):
    workloads = [
        Workload("dropout", data, cache, shipped="blood-cells"),
        Workload("head-dropout", data, cache, recipe="resnets.head_dropout"),
        Workload("ensemble", data, cache, recipe="resnets.ensemble"),
        Workload("full-size", data, cache, shipped="chest-xray", make_bodies=bodies.radiographs),
        Workload("overhead", data, cache, recipe="linear.overhead", review_every=5),
    ]
    return {workload.name: workload for workload in workloads}
