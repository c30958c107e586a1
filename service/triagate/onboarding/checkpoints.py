"""A checkpoint with the architecture that the user names."""

import os
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn

from triagate.errors import SetupError
from triagate.methods.pytorch import checkpoint
from triagate.onboarding.facts import Choices, Facts
from triagate.onboarding.hub import timm_input
from triagate.runtime.architectures import Architecture, parse_architecture

_IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}


def open_checkpoint(path: Path, choices: Choices, out: Path) -> tuple[nn.Module, Facts]:
    weights = checkpoint.read_weights(path)
    if not choices.arch:
        raise SetupError(
            f"{path.name} holds weights alone. Name its architecture, such as --arch "
            "torchvision:densenet121, --arch timm:resnet18 or --arch model.py:function."
        )
    arch, facts = parse_architecture(choices.arch), Facts()
    if choices.runtime == "onnx":
        # So that a factory finds the code beside it, which a bundle on torch would not have.
        sys.path.append(str(Path(arch.file).resolve().parent if arch.file else Path.cwd()))
    model = checkpoint.chosen_architecture(str(arch), Path())
    if arch.source in ("torchvision", "timm"):
        sizes = _sizes(model, checkpoint.own_weights(model, weights, path.name))
        if sizes.keys() - arch.arguments.keys():
            arch = replace(arch, arguments=sizes | arch.arguments)
            model = checkpoint.chosen_architecture(str(arch), Path())
        facts.input = _usual_input(arch, model)
        facts.input_note = f"{arch.source}'s usual values. A checkpoint does not record its own."
    checkpoint.load_weights(model, weights, path.name)
    facts.arch = str(arch.with_file(os.path.relpath(arch.file, out)) if arch.file else arch)
    return model, facts


def _sizes(model: nn.Module, weights: checkpoint.Weights) -> dict[str, int]:
    """The classes and channels of the checkpoint, where they differ from the architecture's."""
    layers = [(name, value) for name, value in model.state_dict().items() if value.ndim > 1]
    first = [(name, value) for name, value in layers if value.ndim == 4][:1]
    sizes = {}
    for argument, axis, found in (("num_classes", 0, layers[-1:]), ("in_chans", 1, first)):
        for name, value in found:
            with suppress(KeyError, IndexError):  # loading will say what is wrong
                if weights[name].shape[axis] != value.shape[axis]:
                    sizes[argument] = weights[name].shape[axis]
    return sizes


def _usual_input(arch: Architecture, model: nn.Module) -> dict[str, Any]:
    if arch.source == "timm":
        from timm.data.config import resolve_model_data_config

        keys = timm_input(resolve_model_data_config(model))  # type: ignore[no-untyped-call]
        if side := arch.arguments.get("img_size"):
            keys["size"] = [side, side] if isinstance(side, int) else list(side)
    else:
        from torchvision.models import get_model_weights

        usual = get_model_weights(arch.name).DEFAULT.transforms()
        side = getattr(usual, "crop_size", usual.resize_size)[0]
        keys = {"size": [side, side], "channels": 3, **_IMAGENET}
    if (channels := arch.arguments.get("in_chans", 3)) != 3:
        keys |= {"channels": channels, "mean": [0.5], "std": [0.5]}
    return keys
