"""Passes drawn around one run of a network, from its last layer's posterior."""

from typing import Literal

import numpy as np

from triagate.arrays import Floats
from triagate.runtime.network import Member, State
from triagate.runtime.noise import normal
from triagate.stats.entropy import log_softmax
from triagate.stats.laplace import Posterior

# What lies between the last layer and the model's outputs.
Link = Literal["none", "softmax", "sigmoid"]


def undo(link: Link, outputs: Floats) -> Floats:
    if link == "none":
        return outputs
    chances = outputs.astype(np.float64).clip(1e-30, 1 - 1e-8)
    return np.asarray(np.log(chances) - (np.log1p(-chances) if link == "sigmoid" else 0))


class Laplace:
    def __init__(self, inner: Member, posterior: Posterior, link: Link, key: str, draws: int):
        self._inner, self._posterior, self._link = inner, posterior, link
        self.device = inner.device
        # In opposite pairs, so that even two passes are centred on the trained weights.
        count = len(posterior.directions)
        self._noise = np.array(
            [(-1) ** draw * normal(f"{key}/laplace/{draw // 2}", count) for draw in range(draws)]
        )

    def start(self, tensors: Floats) -> State:
        outputs, features = self._inner.run(self._inner.start(tensors), range(1))
        parts = undo(self._link, outputs[:, 0]), self._posterior.spread(features), features
        return [part[None] for part in parts]

    def run(self, state: State, draws: range) -> tuple[Floats, Floats]:
        centre, spread, features = (part[0] for part in state)
        steps = spread[:, None] * self._noise[draws.start : draws.stop]
        outputs = centre[:, None] + steps @ self._posterior.directions
        if self._link == "softmax":
            outputs = np.exp(log_softmax(outputs))
        elif self._link == "sigmoid":
            outputs = np.exp(-np.logaddexp(0, -outputs))
        return outputs, features
