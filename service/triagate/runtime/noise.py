"""The fixed randomness of the passes.

Stored bundles hold only a seed, so the values made here must never change. That is why they come
from SHAKE-256 (FIPS 202) and not from NumPy, whose generators may.
"""

import hashlib

import numpy as np

from triagate.arrays import Array, Floats
from triagate.runtime.plan import Noise

_PACK_ABOVE = 2**20  # values; under it, unpacking would cost more than it saves


def uniform(key: str, count: int) -> Floats:
    """float32 values strictly between 0 and 1. A longer stream begins with the shorter one."""
    words = np.frombuffer(hashlib.shake_256(key.encode()).digest(4 * count), dtype="<u4")
    return np.asarray(((words >> 9).astype(np.float32) + 0.5) / 2**23, dtype=np.float32)


def normal(key: str, count: int) -> Floats:
    radius, angle = uniform(key, 2 * count).astype(np.float64).reshape(count, 2).T
    return np.asarray(np.sqrt(-2 * np.log(radius)) * np.cos(2 * np.pi * angle), dtype=np.float32)


def drawn(noise: Noise, key: str, draw: int) -> Array:
    """One draw, as outer x inner."""
    source = normal if noise.kind == "normal" else uniform
    values = source(f"{key}/{draw}", noise.outer * noise.inner).reshape(noise.outer, -1)
    return values >= noise.drop if noise.kind == "keep" else values


class Draws:
    """Every draw of one noise. A large mask takes one bit a value until a launch needs it."""

    def __init__(self, noise: Noise, key: str, draws: int) -> None:
        self._inner = noise.inner
        self._packed = noise.kind == "keep" and noise.outer * noise.inner * draws > _PACK_ABOVE
        each = (drawn(noise, key, draw) for draw in range(draws))
        rows = [np.packbits(values, axis=-1) if self._packed else values for values in each]
        self._values = np.stack(rows, axis=1)[:, None]

    def take(self, draws: range) -> Array:
        """outer x 1 x draws x inner."""
        values = self._values[:, :, draws.start : draws.stop]
        if self._packed:
            return np.unpackbits(values, axis=-1, count=self._inner).view(np.bool_)
        return values
