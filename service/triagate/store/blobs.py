"""Pixels, kept only for the cases that a person will see, and while a case waits to be decided."""

import asyncio
import os
import secrets
from pathlib import Path

from triagate.errors import NotFound, SetupError
from triagate.store.base import unavailable


class Blobs:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        try:
            folder.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise SetupError(f"Cannot create {folder}: {error.strerror}.") from None

    async def put(self, content: bytes) -> str:
        """Returns the blob's name once it is on disk."""
        name = secrets.token_hex(16)
        try:
            await asyncio.to_thread(self._write, self._path(name), content)
        except OSError as error:
            raise unavailable() from error
        return name

    async def get(self, name: str) -> bytes:
        try:
            return await asyncio.to_thread(self._path(name).read_bytes)
        except FileNotFoundError:
            raise NotFound(
                "The input is not in this service's state folder.", "input_missing"
            ) from None

    async def delete(self, name: str) -> None:
        await asyncio.to_thread(self._path(name).unlink, missing_ok=True)

    def _path(self, name: str) -> Path:
        return self._folder / name[:2] / name

    def _write(self, path: Path, content: bytes) -> None:
        if not path.parent.is_dir():
            path.parent.mkdir(mode=0o700, exist_ok=True)
            _sync(self._folder)
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        _sync(path.parent)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
