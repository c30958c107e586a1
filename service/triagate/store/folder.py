"""Blobs as files that only their owner can read."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from triagate.errors import SetupError
from triagate.store.blobs import Blobs, new_name, origin


def create_private(path: str, flags: int) -> int:
    """An `opener` for `open`."""
    return os.open(path, flags, 0o600)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_private(folder: Path) -> None:
    """Create a folder and any parents that it lacks, durably."""
    if not folder.is_dir():
        make_private(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        sync_folder(folder.parent)


class FolderBlobs(Blobs):
    def __init__(self, folder: Path) -> None:
        super().__init__(str(folder))
        self._folder = folder
        try:
            make_private(folder)
        except OSError as error:
            raise SetupError(f"Cannot create {folder}: {error.strerror}.") from None

    def _write(self, name: str, content: bytes) -> None:
        path = self._folder / name
        # Nobody knows a new name yet. Another may be read meanwhile, so it is moved into place.
        draft = path if origin(name) else self._folder / new_name("draft")
        self._folder.stat()  # if its volume is gone, another must not be begun in its place
        make_private(draft.parent)
        try:
            with open(draft, "wb", opener=create_private) as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
                if sys.platform == "linux":  # it is read much later, and reused pages are cheaper
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            if draft != path:
                make_private(path.parent)
                draft.replace(path)
        except OSError:
            draft.unlink(missing_ok=True)
            raise
        sync_folder(path.parent)

    def _read(self, name: str) -> bytes | None:
        try:
            return (self._folder / name).read_bytes()
        except FileNotFoundError:
            return None

    def _remove(self, name: str) -> None:
        (self._folder / name).unlink(missing_ok=True)

    def _list(self, folder: str) -> Iterator[str]:
        try:
            entries = os.scandir(self._folder / folder)
        except FileNotFoundError:
            return
        with entries:
            for entry in entries:
                name = f"{folder}/{entry.name}" if folder else entry.name
                if entry.name.startswith(".") or name == "lost+found":
                    continue  # the file system's own
                if entry.is_dir():
                    yield from self._list(name)
                elif folder:
                    yield name
