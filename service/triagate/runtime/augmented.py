"""Test-time augmentation: a member that sees each case changed in one fixed way."""

from collections.abc import Callable
from functools import partial

import numpy as np

from triagate.arrays import Floats
from triagate.runtime.network import Member, State
from triagate.spec import InputSpec

Change = Callable[[Floats], Floats]
_FLIPS = {"hflip": -1, "vflip": -2, "dflip": -3}


class Augmented:
    def __init__(self, inner: Member, augmentation: str, spec: InputSpec, spatial: bool) -> None:
        self._inner = inner
        self.device = inner.device
        steps = [_step(name, spec) for name in augmentation.split("&")]
        self._changes = [change for change, _ in steps]
        self._undoing = [undo for _, undo in reversed(steps) if undo and spatial]
        self._size = spec.shape[1:]

    def start(self, tensors: Floats) -> State:
        for change in self._changes:
            tensors = change(tensors)
        return self._inner.start(np.ascontiguousarray(tensors, dtype=np.float32))

    def run(self, state: State, draws: range) -> tuple[Floats, Floats]:
        outputs, features = self._inner.run(state, draws)
        for undo in self._undoing:
            outputs = undo(outputs.reshape(-1, *self._size)).reshape(outputs.shape)
        return outputs, features


def _step(augmentation: str, spec: InputSpec) -> tuple[Change, Change | None]:
    """The change, and what undoes its geometry. Rotations are anticlockwise."""
    name, _, amount = augmentation.partition(":")
    if name in _FLIPS:
        flip = partial(np.flip, axis=_FLIPS[name])
        return flip, flip
    if name == "shift":
        down, right = map(int, amount.split(","))
        return partial(_shift, down, right), partial(_shift, -down, -right)
    if name == "rotate":
        return partial(_rotate, float(amount)), partial(_rotate, -float(amount))
    if name == "brightness":
        rise = float(amount) / np.reshape(spec.std, (-1, *[1] * len(spec.shape[1:])))
        return lambda tensors: tensors + rise, None
    if name == "contrast":
        return partial(_contrast, float(amount)), None
    turns = int(name.removeprefix("rot")) // 90
    return partial(np.rot90, k=turns, axes=(-2, -1)), partial(np.rot90, k=-turns, axes=(-2, -1))


def _shift(down: int, right: int, values: Floats) -> Floats:
    """The edge fills the gap."""
    for axis, step in ((-2, down), (-1, right)):
        values = values.take(np.arange(values.shape[axis]) - step, axis=axis, mode="clip")
    return values


def _rotate(degrees: float, values: Floats) -> Floats:
    from scipy.ndimage import rotate

    return np.asarray(rotate(values, degrees, (-1, -2), reshape=False, order=1, mode="nearest"))


def _contrast(factor: float, tensors: Floats) -> Floats:
    mean = tensors.mean(axis=tuple(range(2, tensors.ndim)), keepdims=True)
    return np.asarray(mean + factor * (tensors - mean))
