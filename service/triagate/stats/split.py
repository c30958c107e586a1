"""Dividing labelled cases into tuning and certification, by patient."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from triagate.arrays import Rows

TUNING_SHARE = 1 / 3
MAX_TUNING = 5000


@dataclass(frozen=True)
class Split:
    """Row numbers: one case per patient, and no patient on both sides."""

    tuning: Rows
    certification: Rows


def split_by_patient(patients: Sequence[str | None], digests: Sequence[bytes]) -> Split:
    """Cases that share a patient, or their content, are not independent: keep one of each group.

    `digests` are hashes of the content. They supply the randomness too, so that the split does
    not depend on the order of the rows, and there is no seed to try again with.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    first: dict[str | bytes, int] = {}
    links = [
        (row, first.setdefault(key, row))
        for row, keys in enumerate(zip(patients, digests, strict=True))
        for key in keys
        if key
    ]
    count = len(digests)
    graph = coo_array((np.ones(len(links)), tuple(np.transpose(links))), shape=(count, count))
    _, groups = connected_components(graph, directed=False)

    # One half of the hash picks a group's case and the other half its side: the least of many
    # hashes is small, which would send every patient with many images to tuning.
    chosen = {groups[row]: row for row in sorted(range(count), key=digests.__getitem__)}
    rows = np.array(sorted(chosen.values(), key=lambda row: digests[row][::-1]), dtype=np.intp)
    tuning = min(round(len(rows) * TUNING_SHARE), MAX_TUNING)
    return Split(rows[:tuning], rows[tuning:])


def patients_needed(certification: int) -> int:
    """How many labelled patients leave this many for certification."""
    return min(int(np.ceil(certification / (1 - TUNING_SHARE))), certification + MAX_TUNING)
