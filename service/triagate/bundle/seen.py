"""Which cases a bundle has seen, so that `evaluate` never tests it on them."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np

from triagate.arrays import Array, Flags

# One unrelated case in two to this power matches. A table's possible rows are few enough to try
# them all, so its hashes are cut until that would turn up mostly rows that nobody had.
_SPARE_BITS = {"table": 11, "image": 32, "volume": 32}


@dataclass(frozen=True)
class Seen:
    """The first `bits` of the SHA-256 of each case's tensor. No identifier goes into them."""

    bits: int
    calibrated: Array
    trained: Array

    @classmethod
    def of(cls, kind: str, calibrated: Collection[bytes], trained: Collection[bytes]) -> Seen:
        bits = min(64, (len(calibrated) + len(trained)).bit_length() + _SPARE_BITS[kind])
        return cls(bits, *(np.unique(_cut(digests, bits)) for digests in (calibrated, trained)))

    def also(self, calibrated: Collection[bytes]) -> Seen:
        hashes = np.union1d(self.calibrated, _cut(calibrated, self.bits))
        return Seen(self.bits, hashes, self.trained)

    def find(self, digests: Collection[bytes]) -> tuple[Flags, Flags]:
        """Which of these it was calibrated on, and which its model was trained on."""
        hashes = _cut(digests, self.bits)
        return np.isin(hashes, self.calibrated), np.isin(hashes, self.trained)


def _cut(digests: Iterable[bytes], bits: int) -> Array:
    return np.array([int.from_bytes(each[:8]) >> (64 - bits) for each in digests], np.uint64)
