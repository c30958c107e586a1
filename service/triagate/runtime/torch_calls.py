"""Catching a torch model's random calls as it runs.

Switching nn.Dropout modules would miss F.dropout, stochastic depth and dropout inside attention.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode, redispatch_function

from triagate.runtime.plan import NoiseKind

Function = Callable[..., Any]

# With fewer axes than these, torch takes a tensor for one case without a batch axis.
_CHANNEL_DROPOUT = {functional.dropout1d: 3, functional.dropout2d: 0, functional.dropout3d: 5}
# Each with the function that takes the same arguments, and draws nothing.
_MAKERS: dict[Function, tuple[NoiseKind, Function]] = {
    torch.rand: ("uniform", torch.empty),
    torch.rand_like: ("uniform", torch.empty_like),
    torch.randn: ("normal", torch.empty),
    torch.randn_like: ("normal", torch.empty_like),
}


def main_output(result: Any) -> Tensor:
    """Hugging Face and torchvision wrap the prediction, and auxiliary heads come after it."""
    if isinstance(result, dict):
        named = (result[key] for key in ("logits", "out") if key in result)
        result = next(named, next(iter(result.values())))
    return result if isinstance(result, Tensor) else main_output(result[0])


class PlainDropout(TorchFunctionMode):
    """Spells out the dropout that an export loses in fused attention, or disguises in place."""

    def __torch_function__(
        self, func: Function, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is functional.multi_head_attention_forward:
            with self:
                return redispatch_function(func, types, args, kwargs)  # type: ignore[no-untyped-call]
        if func is functional.scaled_dot_product_attention and (
            args[4] if len(args) > 4 else kwargs.get("dropout_p")
        ):
            with self:
                return _attention(*args, **kwargs)
        return self.call(func, args, kwargs)

    def call(self, func: Function, args: Any, kwargs: dict[str, Any]) -> Any:
        if func is functional.dropout and kwargs["inplace"] and kwargs["training"]:
            result = func(args[0].clone(), kwargs["p"])
            args[0].copy_(result)
            return result
        return func(*args, **kwargs)


class RandomCalls(PlainDropout, ABC):
    """Takes all randomness from `noise`.

    vmap cannot write a draw into a tensor that all draws share. So without `in_place`, a call
    such as `normal_` only returns its result, which is all that most models use.
    """

    def __init__(self, dropout: bool, in_place: bool) -> None:
        super().__init__()
        self._dropout, self._in_place = dropout, in_place
        self._last_dropout: tuple[Tensor, Tensor] | None = None

    @abstractmethod
    def noise(self, kind: NoiseKind, like: Tensor, drop: float = 0.0) -> Tensor:
        """outer x 1 x inner, for a tensor that is outer x batch x inner in memory."""

    def call(self, func: Function, args: Any, kwargs: dict[str, Any]) -> Any:
        if func is functional.dropout or func in _CHANNEL_DROPOUT:
            return self._any_dropout(func, *args, **kwargs)
        if func in _MAKERS:
            kind, empty = _MAKERS[func]
            return self._spread(kind, empty(*args, **_unseeded(kwargs)))
        if func in (torch.bernoulli, Tensor.bernoulli):
            return self._coins(*args, **_unseeded(kwargs))
        if func is Tensor.bernoulli_:
            chance = args[1] if len(args) > 1 else kwargs.get("p", 0.5)
            return self._into(args[0], self._coins(args[0], chance))
        if func is Tensor.normal_:
            return self._normal(*args, **_unseeded(kwargs))
        if func is Tensor.uniform_:
            return self._uniform(*args, **_unseeded(kwargs))
        return func(*args, **kwargs)

    def thinned(self, values: Tensor, drop: float) -> Tensor:
        mask = self.noise("keep", values, drop).to(values.dtype) / (1 - drop)
        return (values.reshape(len(mask), -1, mask.shape[2]) * mask).reshape(values.shape)

    def before_dropout(self, values: Tensor) -> Tensor:
        last = self._last_dropout
        return last[0] if last and last[1] is values else values

    def _any_dropout(
        self, func: Function, values: Tensor, p: float, training: bool, inplace: bool
    ) -> Tensor:
        if not (training and p and self._dropout):
            return values
        before = self.before_dropout(values)
        if func is functional.dropout:
            result = self.thinned(values, p)
        else:
            axes = 1 if values.ndim < _CHANNEL_DROPOUT[func] else 2
            like = values.new_empty((*values.shape[:axes], *[1] * (values.ndim - axes)))
            result = values * (self._coins(like, 1 - p) / (1 - p))
        if inplace and self._in_place:
            before, result = before.clone(), values.copy_(result)
        self._last_dropout = before, result
        return result

    def _spread(self, kind: NoiseKind, like: Tensor) -> Tensor:
        noise = self.noise(kind, like)
        values = noise.expand(-1, like.numel() // noise.numel(), -1).reshape(like.shape)
        return values.clone()  # the model may write to it

    def _coins(self, like: Tensor, p: float | Tensor | None = None) -> Tensor:
        return (self._spread("uniform", like) < (like if p is None else p)).to(like.dtype)

    def _normal(self, target: Tensor, mean: float = 0.0, std: float = 1.0) -> Tensor:
        return self._into(target, self._spread("normal", target) * std + mean)

    def _uniform(self, target: Tensor, low: float = 0.0, to: float = 1.0) -> Tensor:
        return self._into(target, self._spread("uniform", target) * (to - low) + low)

    def _into(self, target: Tensor, values: Tensor) -> Tensor:
        return target.copy_(values) if self._in_place else values.to(target.dtype)


def _unseeded(kwargs: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in kwargs.items() if name != "generator"}


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    if enable_gqa:
        group = query.shape[-3] // key.shape[-3]
        key, value = key.repeat_interleave(group, -3), value.repeat_interleave(group, -3)
    scores = query @ key.transpose(-2, -1) * (query.shape[-1] ** -0.5 if scale is None else scale)
    if is_causal:
        attn_mask = scores.new_ones(scores.shape[-2:], dtype=torch.bool).tril()
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        scores = scores.masked_fill(~attn_mask, -math.inf)
    elif attn_mask is not None:
        scores = scores + attn_mask
    return functional.dropout(scores.softmax(-1), dropout_p) @ value
