"""The contract of a blob store: what is too large, or too old, for the case store.

cases/HOUR/TIME-RANDOM-OWNER   a case's files
held/TIME-RANDOM-OWNER         inputs and identifiers, while work on them is pending
FOLDER/NAME                    named by the caller

OWNER is the key of the one record that will hold the blob's name, by which an orphan is known.
"""

import asyncio
import re
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice

from triagate.errors import NotFound, SetupError
from triagate.store.health import Health

CASES, HELD = "cases", "held"
HOUR = 3600
THREADS = 32
_HUNG_SECONDS = 10
_SLOWEST_BYTES_A_SECOND = 2**21
_READ_SECONDS = 120  # a blob's size is not known beforehand
_NAME = re.compile(r"(\w[\w.=+-]*/)+\w[\w.=+-]*", re.ASCII)
_OWNED = re.compile(rf"(?:{CASES}/\d+|{HELD})/(\d+)-[0-9a-f]+-(.+)")


class BlobFault(Exception):
    """The message is logged."""

    def __init__(self, why: str, readable: bool) -> None:
        super().__init__(why)
        self.readable = readable


def new_name(owner: str) -> str:
    assert "." not in owner, "it stands for the colon, which some file systems refuse"
    now = int(time.time())
    folder = f"{CASES}/{now // HOUR}" if owner.startswith("case:") else HELD
    return f"{folder}/{now}-{secrets.token_hex(8)}-{owner.replace(':', '.')}"


def origin(name: str) -> tuple[int, str] | None:
    """When a blob was put, and its owner. None if it was put by name."""
    found = _OWNED.fullmatch(name)
    return (int(found[1]), found[2].replace(".", ":")) if found else None


async def _never() -> bool:
    return False


class Blobs(ABC):
    def __init__(self, place: str) -> None:
        self.place = place
        self.health = Health("blob store", self._probe)
        self.frozen: Callable[[], Awaitable[bool]] = _never  # while a backup needs every blob
        # Its own threads, so that a store that hangs does not take everyone else's.
        self._threads = ThreadPoolExecutor(THREADS, "blobs")
        self._free = asyncio.Semaphore(THREADS)

    async def put(self, content: bytes, owner: str) -> str:
        """Returns the blob's name once it is durable.

        Commit that name in the record `owner`, or the blob is swept away after an hour.
        """
        name = new_name(owner)
        await self.put_named(name, content)
        return name

    async def put_named(self, name: str, content: bytes) -> None:
        """Replaces the blob whole. A name has a folder, as `bundles/VERSION` has."""
        if not self.health.writable:
            raise self.health.refusal()
        seconds = _HUNG_SECONDS + len(content) / _SLOWEST_BYTES_A_SECOND
        await self._call(lambda: self._write(_checked(name), content), seconds)

    async def get(self, name: str) -> bytes:
        content = await self._call(lambda: self._read(_checked(name)), _READ_SECONDS)
        if content is None:
            raise NotFound("The file is not in this service's blob store.", "input_missing")
        return content

    async def delete(self, *names: str) -> bool:
        """False while a backup runs, which leaves the blobs to a later sweep."""
        if await self.frozen():
            return False
        for start in range(0, len(names), THREADS // 4):  # the other threads are for requests
            part = [partial(self._remove, _checked(name)) for name in names[start:][: THREADS // 4]]
            await asyncio.gather(*(self._call(remove, _HUNG_SECONDS) for remove in part))
        return True

    async def names(self, folder: str = "") -> AsyncIterator[list[str]]:
        """Pages of the names of all blobs under `folder`."""
        listing = self._list(folder)
        while page := await self._call(lambda: list(islice(listing, 1000)), _READ_SECONDS):
            yield page

    async def check(self) -> None:
        """Raises SetupError, with the cause, unless the store can be read."""
        try:
            await self._run(lambda: next(self._list(HELD), None), _READ_SECONDS)
        except BlobFault as fault:
            raise SetupError(f"Cannot use the blob store {self.place}: {fault}.") from None

    async def close(self) -> None:
        await self.health.close()
        self._threads.shutdown(wait=False)

    async def _call[T](self, work: Callable[[], T], seconds: float) -> T:
        async with self._free:
            if not self.health.readable:
                raise self.health.refusal()
            try:
                return await self._run(work, seconds)
            except BlobFault as fault:
                raise self.health.failed(str(fault), fault.readable) from None

    async def _probe(self) -> None:
        name = new_name("probe")
        try:
            await self._run(lambda: self._write(name, bytes(2**16)), _HUNG_SECONDS)
            await self._run(lambda: self._remove(name), _HUNG_SECONDS)
        except BlobFault as fault:
            raise self.health.failed(str(fault), fault.readable) from None

    async def _run[T](self, work: Callable[[], T], seconds: float) -> T:
        try:
            async with asyncio.timeout(seconds):
                return await asyncio.get_running_loop().run_in_executor(self._threads, work)
        except TimeoutError:
            raise BlobFault("it does not answer", readable=False) from None
        except OSError as error:
            raise BlobFault(error.strerror or type(error).__name__, readable=True) from None

    # These four run in threads, and raise BlobFault or OSError.

    @abstractmethod
    def _write(self, name: str, content: bytes) -> None: ...

    @abstractmethod
    def _read(self, name: str) -> bytes | None: ...

    @abstractmethod
    def _remove(self, name: str) -> None: ...

    @abstractmethod
    def _list(self, folder: str) -> Iterator[str]: ...


def _checked(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise NotFound("No blob can have such a name.", "input_missing")
    return name
