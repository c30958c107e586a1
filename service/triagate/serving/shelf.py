"""Bundles by version: zipped in the blob store for every replica, and unpacked in this one."""

import asyncio
import io
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath

from triagate.bundle import Bundle, open_bundle
from triagate.bundle.folder import MANIFEST, own_files
from triagate.errors import NotFound, SetupError, TooLarge
from triagate.store import Blobs

_MAX_FILES = 10_000
_MAX_MANIFEST_BYTES = 2**24
_PLAIN_NAME = re.compile(r"(?!\.\.?$)[^/\\\0]{1,200}")


class Shelf:
    def __init__(self, blobs: Blobs, state: Path, given: Iterable[Bundle] = ()) -> None:
        self._blobs, self._folder = blobs, state / "bundles"
        self._given = {bundle.version: bundle.path for bundle in given}

    async def get(self, version: str) -> Bundle:
        """Checked anew, since a folder may have been built over. Raises SetupError."""
        for path in filter(None, (self._given.get(version), self._folder / version)):
            with suppress(SetupError):
                if (bundle := await asyncio.to_thread(open_bundle, path)).version == version:
                    return bundle
        try:
            content = await self._blobs.get(f"bundles/{version}")
        except NotFound:
            message = f"The bundle {version} is not in the blob store. Do all share one --blobs?"
            raise SetupError(message) from None
        if (bundle := await self.unpack(content, None)).version != version:
            raise SetupError(f"The blob store holds another bundle in place of {version}.")
        return bundle

    async def put(self, bundle: Bundle) -> None:
        """Zipped anew, since an upload may hold other files, such as patients' data."""
        content = await asyncio.to_thread(_zip, bundle)
        await self._blobs.put_named(f"bundles/{bundle.version}", content)

    async def unpack(self, content: bytes, limit: int | None) -> Bundle:
        try:
            return await asyncio.to_thread(self._unpack, content, limit)
        except OSError as error:
            raise SetupError(f"Cannot unpack into {self._folder}: {error.strerror}.") from None

    async def discard(self, bundle: Bundle) -> None:
        await asyncio.to_thread(shutil.rmtree, self._folder / bundle.version, ignore_errors=True)

    def _unpack(self, content: bytes, limit: int | None) -> Bundle:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._folder) as temporary:
            (fresh := Path(temporary, "bundle")).mkdir(mode=0o700)
            try:
                _unzip(content, fresh, limit)
                bundle = open_bundle(fresh)
            except SetupError as error:
                raise SetupError(str(error).replace(f"{temporary}/", "")) from None
            home = self._folder / bundle.version
            with suppress(SetupError):
                if (earlier := open_bundle(home)).version == bundle.version:
                    return earlier
            shutil.rmtree(home, ignore_errors=True)
            try:
                fresh.rename(home)
            except OSError:  # another replica with this state folder came first
                return open_bundle(home)
        return Bundle(home, bundle.version, bundle.manifest)


def _zip(bundle: Bundle) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", strict_timestamps=False) as archive:
        for name in (MANIFEST, *bundle.manifest.files):
            archive.write(bundle.path / name, name)
    return buffer.getvalue()


def _unzip(content: bytes, folder: Path, limit: int | None) -> None:
    """Only the files that the manifest lists, each as a plain file directly in `folder`."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            entries = archive.infolist()
            # zipfile gives no more of a stored or deflated file than its declared size.
            size = sum(entry.file_size for entry in entries)
            if limit and (size > limit or len(entries) > _MAX_FILES):
                raise TooLarge(
                    f"A bundle may unpack to {limit // 2**20} MiB and {_MAX_FILES:,} files at most."
                )
            if {entry.compress_type for entry in entries} - {0, zipfile.ZIP_DEFLATED}:
                raise SetupError("Zip the bundle with deflate, or with no compression.")
            found = [entry for entry in entries if PurePosixPath(entry.filename).name == MANIFEST]
            if len(found) != 1 or found[0].file_size > _MAX_MANIFEST_BYTES:
                raise SetupError(f"The zip must hold one bundle, with its {MANIFEST}.")
            prefix = found[0].filename.removesuffix(MANIFEST)

            def extract(name: str) -> None:
                if not _PLAIN_NAME.fullmatch(name) or prefix + name not in archive.NameToInfo:
                    raise SetupError(f"{MANIFEST} lists {name[:80]!r}, which is not beside it.")
                with archive.open(prefix + name) as source, (folder / name).open("xb") as target:
                    shutil.copyfileobj(source, target)

            extract(MANIFEST)
            for name in own_files(folder) - {MANIFEST}:
                extract(str(name))
    except zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError:
        raise SetupError("This is not a zip file, or it is damaged or encrypted.") from None
