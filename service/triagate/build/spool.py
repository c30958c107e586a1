"""Arrays parked on disk, so that memory does not grow with the data set."""

import tempfile

import numpy as np

from triagate.arrays import Array


class Spool:
    """The file has no name, so no patient data outlives the process."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._items: list[tuple[int, tuple[int, ...], np.dtype[np.generic]]] = []

    def append(self, array: Array) -> None:
        self._items.append((self._file.seek(0, 2), array.shape, array.dtype))
        self._file.write(array.tobytes())

    def __getitem__(self, number: int) -> Array:
        offset, shape, dtype = self._items[number]
        array = np.empty(shape, dtype)
        self._file.seek(offset)
        self._file.readinto(array.reshape(-1).view(np.uint8).data)
        return array

    def close(self) -> None:
        self._file.close()
