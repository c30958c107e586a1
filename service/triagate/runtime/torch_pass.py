"""One pass of a torch model on given noise."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from triagate.runtime.plan import NoiseKind, TorchPlan
from triagate.runtime.torch_calls import Function, RandomCalls, main_output

LAYERS = {
    functional.linear,
    *(torch.conv1d, torch.conv2d, torch.conv3d),
    *(torch.conv_transpose1d, torch.conv_transpose2d, torch.conv_transpose3d),
}


class LayerCalls(RandomCalls):
    """Also counts the layers with weights, to find the features and insert dropout at the last."""

    def __init__(
        self, dropout: bool, in_place: bool, last_layer: int | None, insert_dropout: float | None
    ) -> None:
        super().__init__(dropout, in_place)
        self._last_layer, self._insert_dropout = last_layer, insert_dropout
        self._hidden: Tensor | None = None
        self.layers = 0

    def call(self, func: Function, args: Any, kwargs: dict[str, Any]) -> Any:
        if func not in LAYERS:
            return super().call(func, args, kwargs)
        values = args[0] if args else kwargs.pop("input")
        if self.layers == self._last_layer:
            hidden = self.before_dropout(values)
            self._hidden = hidden if func is functional.linear else hidden.movedim(1, -1)
            if self._insert_dropout:
                values = self.thinned(values, self._insert_dropout)
        self.layers += 1
        return self.layer(func, (values, *args[1:]), kwargs)

    def layer(self, func: Function, args: Any, kwargs: dict[str, Any]) -> Tensor:
        result: Tensor = func(*args, **kwargs)
        return result

    def forward(self, model: nn.Module, batch: Tensor) -> tuple[Tensor, Tensor]:
        """The output as it is, and a row of features for each case."""
        with self:
            output = main_output(model(batch.clone()))  # a model may write to its input
        hidden = output.reshape(len(batch), -1) if self._hidden is None else self._hidden
        return output, hidden.float().reshape(len(batch), -1, hidden.shape[-1]).mean(1)


class FixedPass(LayerCalls):
    def __init__(self, plan: TorchPlan, noise: Sequence[Tensor], half: bool) -> None:
        dropout = plan.sampling == "dropout"
        super().__init__(dropout, not plan.vectorised, plan.last_layer, plan.insert_dropout)
        self._sites = zip(plan.noise, noise, strict=True)
        self._half = half

    def layer(self, func: Function, args: Any, kwargs: dict[str, Any]) -> Tensor:
        """In half precision, the layers alone are. torch.autocast would be lost under vmap."""
        if not self._half:
            return super().layer(func, args, kwargs)
        named = {name: _halved(value) for name, value in kwargs.items()}
        return super().layer(func, map(_halved, args), named).to(args[0].dtype)

    def noise(self, kind: NoiseKind, like: Tensor, drop: float = 0.0) -> Tensor:
        site, values = next(self._sites, (None, like))
        if site is None or site.kind != kind or like.numel() % (site.outer * site.inner):
            raise RuntimeError("The model drew other random numbers than it did at build.")
        return values


def _halved(value: Any) -> Any:
    return value.half() if isinstance(value, Tensor) else value
