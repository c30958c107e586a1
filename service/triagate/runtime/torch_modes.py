"""Putting a torch model into the state in which it is exported or served."""

from typing import Any

from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase
from torch.nn.utils.parametrizations import _SpectralNorm

# In training mode these learn from the batch, so one patient's result would depend on another's.
_FROZEN = (_NormBase, _SpectralNorm, nn.RReLU)


def set_mode(model: nn.Module, dropout: bool) -> None:
    """Any module may call F.dropout with its own flag, so all are switched, but for the frozen."""
    for module in model.modules():
        module.training = dropout and not isinstance(module, _FROZEN)


def main_output(result: Any) -> Tensor:
    """Hugging Face and torchvision wrap the prediction, and auxiliary heads come after it."""
    if isinstance(result, dict):
        named = (result[key] for key in ("logits", "out") if key in result)
        result = next(named, next(iter(result.values())))
    return result if isinstance(result, Tensor) else main_output(result[0])
