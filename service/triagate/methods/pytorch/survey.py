"""Learning what a torch model does by watching it run."""

import inspect
import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase

from triagate.errors import SetupError
from triagate.runtime.plan import NoiseKind, Sampling
from triagate.runtime.torch_calls import Function
from triagate.runtime.torch_pass import LayerCalls


@dataclass(frozen=True)
class Site:
    kind: NoiseKind
    shape: torch.Size
    drop: float
    owner: nn.Module | None
    layers_before: int


class Survey(LayerCalls):
    """One run, in which each noise is its own mean. The layer `poisoned` gives NaN."""

    def __init__(
        self,
        model: nn.Module,
        batch: Tensor,
        dropout: bool = True,
        last_layer: int | None = None,
        insert_dropout: float | None = None,
        poisoned: int | None = None,
    ) -> None:
        super().__init__(dropout, True, last_layer, insert_dropout)
        self._poisoned = poisoned
        self.sites: list[Site] = []
        self.widths: list[int] = []  # of each layer
        self.costs: list[int] = []
        with torch.no_grad():
            self.output, _ = self.forward(model, batch)

    def noise(self, kind: NoiseKind, like: Tensor, drop: float = 0.0) -> Tensor:
        self.sites.append(Site(kind, like.shape, drop, _calling_module(), self.layers))
        mean = {"keep": 1 - drop, "uniform": 0.5, "normal": 0.0}[kind]
        return torch.full((1, 1, 1), mean, device=like.device)

    def layer(self, func: Function, args: Any, kwargs: dict[str, Any]) -> Tensor:
        result = super().layer(func, args, kwargs)
        weight = args[1] if len(args) > 1 else kwargs["weight"]
        self.widths.append(max(args[0].numel(), result.numel()))
        self.costs.append(result.numel() * math.prod(weight.shape[1:]))
        return result * math.nan if self.layers - 1 == self._poisoned else result


def last_layer(model: nn.Module, batch: Tensor) -> int | None:
    """The last that the output depends on: an auxiliary head may run after it."""
    for layer in reversed(range(Survey(model, batch).layers)):
        if Survey(model, batch, poisoned=layer).output.isnan().any():
            return layer
    return None


def switch_on(model: nn.Module, batch: Tensor, sampling: Sampling) -> list[str]:
    """Put into training mode the modules that then draw random numbers, and name them.

    model.train() would also switch BatchNorm, so that one patient's result would depend on the
    batch, and with it auxiliary heads and whatever else a model does only in training.
    """
    model.eval()
    if sampling == "none":
        return []
    sites = _training_sites(model, batch)
    if sampling == "weights":
        sites = [site for site in sites if site.kind == "normal"]
    owners = {site.owner for site in sites}
    # Only dropout has a neutral value, with which training mode must change nothing.
    neutral = owners - {site.owner for site in sites if site.kind != "keep"}
    before = Survey(model, batch, dropout=False).output
    for module in model.modules():
        module.training = module in neutral
    after = Survey(model, batch, dropout=False).output
    if before.shape != after.shape or not torch.allclose(before, after, 1e-3, 1e-4, True):
        model.eval()
        raise SetupError(
            "This model calls F.dropout in a module that also gives another output in training "
            "mode. Give that dropout an nn.Dropout module of its own."
        )
    for module in model.modules():
        module.training = module in owners
    return [name for name, module in model.named_modules() if module.training]


def _training_sites(model: nn.Module, batch: Tensor) -> list[Site]:
    statistics = [(buffer, buffer.clone()) for buffer in model.buffers()]
    try:
        for module in model.modules():
            module.training = not isinstance(module, _NormBase)
        return Survey(model, batch).sites
    except Exception:  # in training it wants targets, or a larger input for an auxiliary head
        for module in model.modules():
            module.training &= next(module.children(), None) is None
        return Survey(model, batch).sites
    finally:
        model.eval()
        for buffer, saved in statistics:
            if not torch.equal(buffer, saved):
                buffer.detach().copy_(saved)


def _calling_module() -> nn.Module | None:
    frame = inspect.currentframe()
    while frame and not isinstance(frame.f_locals.get("self"), nn.Module):
        frame = frame.f_back
    return frame.f_locals["self"] if frame else None
