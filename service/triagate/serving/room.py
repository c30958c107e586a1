"""The memory that uploads in flight share, whether they come by HTTP or by C-STORE."""

import threading

from triagate.errors import Overloaded, TooLarge

_UPLOADS_IN_MEMORY = 4  # times the limit on one. The last is kept for urgent cases


class Room:
    def __init__(self, max_upload_mib: int) -> None:
        self._limit = max_upload_mib * 2**20
        self._free = _UPLOADS_IN_MEMORY * self._limit
        self._lock = threading.Lock()  # each DICOM association has threads of its own

    def check(self, size: int) -> None:
        if size > self._limit:
            raise TooLarge(f"An upload may take {self._limit // 2**20} MiB at most.")

    def expect(self, size: int, urgent: bool = False) -> None:
        if size > self._free - (0 if urgent else self._limit):
            raise Overloaded("Too many large uploads are in progress. Try again shortly.")

    def take(self, size: int, urgent: bool = False) -> None:
        with self._lock:
            self.expect(size, urgent)
            self._free -= size

    def give_back(self, size: int) -> None:
        with self._lock:
            self._free += size
