"""Launching from buffers that never move, which lets a GPU replay a launch as one CUDA graph."""

import logging
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from triagate.arrays import Array

Feed = Mapping[str, Array]
Run = Callable[[Feed], list[Array]]

# A graph belongs to the thread that captured it, and another thread's work would spoil a capture.
GPU_THREAD = ThreadPoolExecutor(1, "gpu")
# A larger launch outlasts the overhead that a graph saves, and its buffers would be held for good.
_MOST_BYTES = 2**26
_MOST_SHAPES = 64

logger = logging.getLogger(__name__)


class Replays:
    """`record` fixes buffers for the shapes of a feed, and gives a faster equal of `plain`."""

    def __init__(self, plain: Run, record: Callable[[Feed], Run]) -> None:
        self._plain, self._record = plain, record
        self._runs: dict[Hashable, Run] = {}

    def __call__(self, feed: Feed) -> list[Array]:
        return GPU_THREAD.submit(self._run, feed).result()

    def _run(self, feed: Feed) -> list[Array]:
        shapes = tuple(array.shape for array in feed.values())
        if shapes not in self._runs and len(self._runs) < _MOST_SHAPES:
            self._runs[shapes] = self._checked(feed)
        return self._runs.get(shapes, self._plain)(feed)

    def _checked(self, feed: Feed) -> Run:
        """It is recorded on other values than it is checked on, so a stale buffer shows."""
        expected = self._plain(feed)
        if sum(array.nbytes for array in [*feed.values(), *expected]) > _MOST_BYTES:
            return self._plain
        try:
            floats = {name: array + 1 for name, array in feed.items() if array.dtype.kind == "f"}
            masks = {name: ~array for name, array in feed.items() if array.dtype.kind == "b"}
            replay = self._record({**feed, **floats, **masks})
            if agree(replay(feed), expected):
                return replay
        except Exception:  # a model may do anything that a capture forbids
            logger.debug("A launch could not be recorded.", exc_info=True)
        logger.warning("This model cannot be replayed as a CUDA graph, and will run without one.")
        return self._plain


def agree(got: list[Array], expected: list[Array]) -> bool:
    """To within float32 rounding, at the scale of each array."""
    for ours, theirs in zip(got, expected, strict=True):
        tolerance = 1e-4 * float(np.abs(theirs[np.isfinite(theirs)]).max(initial=0))
        if ours.shape != theirs.shape or not np.allclose(ours, theirs, 0, tolerance, True):
            return False
    return True
