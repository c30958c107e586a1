"""A torch model from its name: SOURCE:NAME, with any arguments as in a Python call.

A bundle names its architecture, and opening a bundle must not run a stranger's code or reach the
network. So the three libraries build only what they register, and anything else needs trust.
"""

import ast
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import nn

from triagate.errors import SetupError, TriagateError
from triagate.runtime.factories import load_factory

_FORMS = (
    "torchvision:densenet121, timm:resnet18(num_classes=2), transformers:config.json, "
    "model.py:function or package.module:function"
)
_FETCHES = re.compile(r"pretrained|checkpoint|weights|cache_dir")
_NAMES_A_BACKBONE = re.compile(r'"backbone": "|"use_pretrained_backbone": true')  # at any depth


@dataclass(frozen=True)
class Architecture:
    source: str
    name: str
    arguments: dict[str, Any]

    def __str__(self) -> str:
        listed = ", ".join(f"{name}={value!r}" for name, value in self.arguments.items())
        return f"{self.source}:{self.name}" + (f"({listed})" if listed else "")

    @property
    def file(self) -> str | None:
        """The one that it is built from."""
        if self.source == "transformers":
            return self.name
        return self.source if self.source.endswith(".py") else None

    def with_file(self, file: str) -> Architecture:
        if self.source == "transformers":
            return Architecture(self.source, file, self.arguments)
        return Architecture(file, self.name, self.arguments)


def parse_architecture(text: str) -> Architecture:
    match = re.fullmatch(r"([^:]+):([^:(]+)(\(.*\))?", text.strip(), re.DOTALL)
    try:
        call = ast.parse("f" + (match[3] or "()") if match else "", mode="eval").body
        if match and isinstance(call, ast.Call) and not call.args:
            arguments = {str(item.arg): ast.literal_eval(item.value) for item in call.keywords}
            return Architecture(match[1].strip(), match[2].strip(), arguments)
    except SyntaxError, ValueError:
        pass
    raise SetupError(
        f"{text!r} is not an architecture. The forms are {_FORMS}. Arguments are named, and are "
        "plain values."
    )


def build_architecture(text: str, folder: Path) -> nn.Module:
    """With untrained weights. A file that it names is relative to `folder`."""
    arch = parse_architecture(text)
    try:
        if arch.source not in LIBRARIES:
            model = load_factory(arch.source, arch.name, text, folder)(**arch.arguments)
        elif any(map(_FETCHES.search, arch.arguments)):
            raise SetupError(f"{text} asks for weights. They come from model.files alone.")
        else:
            model = LIBRARIES[arch.source](arch, folder)
    except TriagateError:
        raise
    except Exception as error:  # it may be the user's own code
        raise SetupError(f"Cannot build {text}: {type(error).__name__}: {error}") from None
    if not isinstance(model, nn.Module):
        raise SetupError(f"{text} gives a {type(model).__name__}, and must give a torch Module.")
    return model


def _torchvision(arch: Architecture, _: Path) -> Any:
    from torchvision import models

    arguments = dict(arch.arguments)
    channels = arguments.pop("in_chans", 3)  # timm's word: torchvision has none
    if arch.name.lower() in models.list_models(models.segmentation):
        arguments["weights_backbone"] = None
    elif arch.name.lower() in models.list_models(models.detection):
        raise SetupError(f"{arch} is a detector, and no task here takes boxes.")
    model = models.get_model(arch.name, **arguments)
    if channels != 3:
        first = next(module for module in model.modules() if isinstance(module, nn.Conv2d))
        first.in_channels = channels
        first.weight = nn.Parameter(first.weight[:, :1].repeat(1, channels, 1, 1))
    return model


def _timm(arch: Architecture, _: Path) -> Any:
    import timm

    return timm.create_model(arch.name, **arch.arguments)


def _transformers(arch: Architecture, folder: Path) -> Any:
    import transformers

    values = json.loads((folder / arch.name).read_bytes()) | arch.arguments
    if _NAMES_A_BACKBONE.search(json.dumps(values)):
        raise SetupError(f"{arch.name} would download its backbone. Serve this model as ONNX.")
    config = transformers.AutoConfig.for_model(**values)
    return hub_class(values).from_config(
        config, trust_remote_code=False, attn_implementation="eager", dtype="float32"
    )


def hub_class(config: dict[str, Any]) -> Any:
    import transformers

    names = config.get("architectures") or []
    for job in ("ForImageClassification", "ForSemanticSegmentation"):
        if any(job in name for name in names):
            return getattr(transformers, f"AutoModel{job}")
    raise SetupError(
        f"This model ({', '.join(names)}) has no head for classifying or segmenting images. "
        "Fine-tune it with one first."
    )


LIBRARIES = {"torchvision": _torchvision, "timm": _timm, "transformers": _transformers}
