"""Reading weights as training scripts save them, without running any pickled code."""

import argparse
import pickle
import re
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from triagate.errors import SetupError
from triagate.runtime.architectures import build_architecture, parse_architecture
from triagate.runtime.factories import trust

Weights = dict[str, Tensor]

_WRAPPERS = ("state_dict", "model_state_dict", "model", "network_weights", "net", "network")
_SAVE_AGAIN = "Save the weights alone, with torch.save(model.state_dict(), path)."


def chosen_architecture(arch: str, folder: Path) -> nn.Module:
    """One that the person at the keyboard named, and so trusts."""
    trust(parse_architecture(arch).source, arch, folder)
    return build_architecture(arch, folder).eval()


def read_weights(path: Path) -> Weights:
    if not path.is_file():
        raise SetupError(f"{path} does not exist.")
    saved = _read(path)
    while isinstance(saved, dict) and (
        inner := [saved[key] for key in _WRAPPERS if isinstance(saved.get(key), dict)]
    ):
        saved = inner[0]
    items = saved.items() if isinstance(saved, dict) else ()
    weights = {_plain(str(name)): value for name, value in items if isinstance(value, Tensor)}
    if not weights:
        raise SetupError(
            f"{path.name} has no weights at its top, or under one of {', '.join(_WRAPPERS)}. "
            + _SAVE_AGAIN
        )
    return weights


def own_weights(model: nn.Module, weights: Weights, file: str) -> Weights:
    """Without the prefix, such as `model.`, that a training wrapper gave every name."""
    wanted = {_plain(name): name for name in model.state_dict()}
    needed = [name for name in wanted if not name.endswith("num_batches_tracked")]
    prefixes = [
        name.removesuffix(needed[0]) for name in weights if f".{name}".endswith(f".{needed[0]}")
    ]
    whole = [prefix for prefix in prefixes if all(prefix + name in weights for name in needed)]
    if len(whole) > 1:
        raise SetupError(f"{file} holds this model {len(whole)} times, as {whole}. {_SAVE_AGAIN}")
    prefix = min(whole or prefixes or [""], key=len)
    inside = (name.removeprefix(prefix) for name in weights if name.startswith(prefix))
    return {wanted.get(name, name): weights[prefix + name] for name in inside}


def load_weights(model: nn.Module, weights: Weights, file: str) -> None:
    """All of them and no others: a layer left as it was made would answer at random."""
    own, expected = own_weights(model, weights, file), model.state_dict()
    faults = {
        "missing": [name for name in expected if name not in own and "num_batches" not in name],
        "left over": [name for name in own if name not in expected],
        "of another shape": [
            f"{name} is {list(own[name].shape)}, not {list(value.shape)}"
            for name, value in expected.items()
            if name in own and own[name].shape != value.shape
        ],
    }
    found = [
        f"{len(names)} {how} ({'; '.join(names[:3])})" for how, names in faults.items() if names
    ]
    if found:
        raise SetupError(f"The weights in {file} do not fit the architecture: {', '.join(found)}.")
    model.load_state_dict(expected | own)


def save_weights(model: nn.Module, path: Path) -> None:
    copies = {name: value.contiguous().clone() for name, value in model.state_dict().items()}
    save_file(copies, path)  # it refuses tied weights, unless each is a copy
    path.chmod(path.parent.stat().st_mode & 0o666)  # it may leave them readable by us alone


def _read(path: Path) -> object:
    try:
        if path.suffix.lower() == ".safetensors":
            return load_file(path)
        with torch.serialization.safe_globals([argparse.Namespace]):  # timm's training options
            return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:
        named = re.search(r"GLOBAL (\S+)", str(error))
        if isinstance(error, pickle.UnpicklingError) and named:
            cause = f"holds a Python object ({named[1]}), and loading that could run any code"
        elif "TorchScript" in str(error):
            cause = "is TorchScript, which can run code when it is loaded"
        else:
            cause = "is not a checkpoint, or is cut short"
        raise SetupError(f"{path.name} {cause}. {_SAVE_AGAIN}") from None


def _plain(name: str) -> str:
    """Without what torch.compile adds, and with DenseNet's layers named as they are now."""
    name = name.replace("_orig_mod.", "")
    return re.sub(r"(denselayer\d+\.(?:norm|conv))\.([12])\.", r"\1\2.", name)
