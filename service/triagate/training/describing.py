"""The model.toml of a model that is yet to be trained: the user's settings over the data's own."""

import re
from pathlib import Path

from pydantic import ValidationError

from triagate.datasets import Sample, open_samples
from triagate.errors import SetupError
from triagate.spec import Spec, describe_errors
from triagate.training import surveying
from triagate.training.recipe import Recipe, Settings, Symmetry, merged

_SECTIONS = ("model", "input", "uncertainty", "data", "policy")
_OUTPUTS = ("logits", "evidence", "mean_variance", "quantiles")
_MIN_DICE = 0.8


def describe(data: Path, split: str | None, recipe: Recipe) -> Spec:
    if not data.exists():
        raise SetupError(f"{data} does not exist.")
    stated = merged({section: {} for section in _SECTIONS}, recipe.settings)
    _check_stated(stated)
    if "tolerance" in stated["policy"]:
        stated.setdefault("task", "regression")
    known = merged(surveying.layout(data, split, _provisional(stated)), stated)

    def look(task: str | None) -> tuple[list[Sample], Spec]:
        spec = _provisional(known | {"task": task or "classification"})
        return open_samples(data, spec, split, labelled=True), spec

    task = known.get("task")
    if task == "segmentation" and "classes" not in known:
        known = merged(surveying.structures(look(task)[0]), known)
    elif not task or (task != "regression" and "classes" not in known):
        known = merged(surveying.labels(*look(None), task), known)
    if known["task"] == "regression" and "classes" not in stated:
        known.pop("classes", None)
    if known["input"].get("kind") != "table":
        known = merged(surveying.picture(*look(known["task"])), known)
    spec = _valid(merged(_defaults(known, data, recipe), known))
    if spec.input.kind == "table" and recipe.symmetry != "none":
        raise SetupError("--symmetry is for images and volumes, and this is a table.")
    return spec


def summary(spec: Spec) -> str:
    shape = " x ".join(map(str, spec.input.shape))
    takes = ", ".join(spec.input.columns) or f"{spec.input.kind}s of {shape}, channels first"
    lines = [f"Task: {spec.task}, by {spec.uncertainty.method}", f"Input: {takes}"]
    return "\n".join([*lines, *([f"Classes: {', '.join(spec.classes)}"] if spec.classes else [])])


def _provisional(known: Settings) -> Spec:
    """Enough of a spec to list and decode cases with."""
    source = known["input"]
    sides = [1] * (3 if source.get("kind") == "volume" else 2)
    stand_in = {"columns": ["?"]} if source.get("kind") == "table" else {"size": sides}
    # Geometry is left out, since it cannot be checked until the kind is known.
    kept = ("kind", "columns", "intensity", "window", "percentiles")
    settings = {
        "name": "provisional",
        "task": "classification",
        "model": {"files": ["?"], "output": "logits"},
        "input": {"kind": "image"} | stand_in | {key: source[key] for key in kept if key in source},
        "uncertainty": {"method": "softmax"},
        "data": {"held_out": True} | known["data"],
        "classes": known.get("classes", ["?", "??"]),
    }
    if known.get("task") == "multilabel":
        settings["task"] = "multilabel"
    # The other tasks' own keys are checked once all is known.
    return _valid(settings).model_copy(update={"task": known.get("task", "classification")})


def _defaults(known: Settings, data: Path, recipe: Recipe) -> Settings:
    task, method = known["task"], known["uncertainty"].get("method", "mc_dropout")
    if method == "evidential" and task in ("multilabel", "segmentation"):
        raise SetupError(f"evidential is for classification and regression, and this is {task}.")
    if task == "regression" and "tolerance" not in known["policy"]:
        raise SetupError(
            "Regression needs the miss that counts as an error, in the label's units: "
            "--set policy.tolerance=NUMBER."
        )
    members = [f"member{n}.onnx" for n in range(recipe.members)]
    output = "mean_variance" if task == "regression" else "logits"
    uncertainty: Settings = {"method": method}
    if method == "tta" and known["input"]["kind"] != "table":
        uncertainty["augmentations"] = _augmentations(recipe.symmetry, known["input"]["size"])
    elif method == "tta":
        raise SetupError("tta is for images and volumes, and this is a table.")
    return {
        "name": re.sub("[^A-Za-z0-9]+", "-", data.resolve().stem).strip("-")[:64] or "model",
        "task": task,
        "model": {
            "files": members if method == "ensemble" else ["model.onnx"],
            "output": "evidence" if method == "evidential" else output,
        },
        "uncertainty": uncertainty,
        "data": {"held_out": True},
        "policy": {"max_error": 0.02} | ({"min_dice": _MIN_DICE} if task == "segmentation" else {}),
    }


def _augmentations(symmetry: Symmetry, size: object) -> list[str]:
    """Only changes that training makes too."""
    if symmetry == "all":
        square = isinstance(size, list) and size[-1:] == size[-2:-1]
        turns = ["rot90", "rot270", "rot90&hflip", "rot90&vflip"] if square else []
        return ["hflip", "vflip", "rot180", *turns]
    shifts = ["shift:1,0", "shift:-1,0", "shift:0,1", "shift:0,-1"]
    return ["hflip", *shifts] if symmetry == "mirror" else shifts


def _check_stated(stated: Settings) -> None:
    if wrong := [section for section in _SECTIONS if not isinstance(stated[section], dict)]:
        raise SetupError(f"{wrong[0]} is a section. Set its keys, as in {wrong[0]}.KEY=VALUE.")
    model, source = stated["model"], stated["input"]
    if fixed := model.keys() - {"output"}:
        raise SetupError(f"train chooses model.{min(fixed)} itself.")
    if model.get("output", "logits") not in _OUTPUTS:
        raise SetupError(f"train makes a model.output of {', '.join(_OUTPUTS)}, and no other.")
    if "tile" in source:
        raise SetupError("train takes whole cases: set input.size, and not input.tile.")
    if ("spacing" in source or source.get("fit") == "centre") and "size" not in source:
        raise SetupError("These settings crop each case and do not shrink it: set input.size too.")


def _valid(settings: Settings) -> Spec:
    try:
        return Spec.model_validate(settings)
    except ValidationError as error:
        raise SetupError(f"Cannot describe the model: {describe_errors(error.errors())}") from None
