"""The fixed randomness of the passes.

Stored bundles hold only a seed, so the values made here must never change. That is why they come
from SHAKE-256 (FIPS 202) and not from NumPy, whose generators may.
"""

import hashlib

import numpy as np

from triagate.arrays import Array, Floats
from triagate.runtime.plan import Noise


def uniform(key: str, count: int) -> Floats:
    """float32 values strictly between 0 and 1. A longer stream begins with the shorter one."""
    words = np.frombuffer(hashlib.shake_256(key.encode()).digest(4 * count), dtype="<u4")
    return np.asarray(((words >> 9).astype(np.float32) + 0.5) / 2**23, dtype=np.float32)


def normal(key: str, count: int) -> Floats:
    radius, angle = uniform(key, 2 * count).astype(np.float64).reshape(count, 2).T
    return np.asarray(np.sqrt(-2 * np.log(radius)) * np.cos(2 * np.pi * angle), dtype=np.float32)


def expand(noise: Noise, key: str, draws: int) -> Array:
    """outer x 1 x draws x inner. A mask takes one byte a value."""
    dtype = np.bool_ if noise.kind == "keep" else np.float32
    values: Array = np.empty((noise.outer, 1, draws, noise.inner), dtype=dtype)
    source = normal if noise.kind == "normal" else uniform
    for draw in range(draws):
        drawn = source(f"{key}/{draw}", noise.outer * noise.inner).reshape(noise.outer, -1)
        values[:, 0, draw] = drawn >= noise.drop if noise.kind == "keep" else drawn
    return values
