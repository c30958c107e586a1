"""Blobs in an S3 bucket."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from botocore.exceptions import BotoCoreError, ClientError

from triagate.errors import SetupError
from triagate.store.blobs import BlobFault, Blobs
from triagate.store.s3_client import connect

_URL = re.compile(r"s3://([a-z0-9][a-z0-9.-]{1,61}[a-z0-9])(?:/([\w./=-]*))?", re.ASCII)


class S3Blobs(Blobs):
    def __init__(self, url: str) -> None:
        if not (found := _URL.fullmatch(url)):
            raise SetupError("--blobs must be a folder, or look like s3://BUCKET/PREFIX.")
        super().__init__(url)
        self._bucket, prefix = found[1], (found[2] or "").strip("/")
        self._prefix = f"{prefix}/" if prefix else ""
        self._client = connect()

    async def close(self) -> None:
        await super().close()
        self._client.close()

    def _write(self, name: str, content: bytes) -> None:
        with _translated():
            self._client.put_object(Bucket=self._bucket, Key=self._prefix + name, Body=content)

    def _read(self, name: str) -> bytes | None:
        with _translated():
            try:
                reply = self._client.get_object(Bucket=self._bucket, Key=self._prefix + name)
            except self._client.exceptions.NoSuchKey:
                return None
            return bytes(reply["Body"].read())

    def _remove(self, name: str) -> None:
        with _translated():
            self._client.delete_object(Bucket=self._bucket, Key=self._prefix + name)

    def _list(self, folder: str) -> Iterator[str]:
        prefix = f"{self._prefix}{folder}/" if folder else self._prefix
        with _translated():
            pages = self._client.get_paginator("list_objects_v2")
            for page in pages.paginate(Bucket=self._bucket, Prefix=prefix):
                for each in page.get("Contents", ()):
                    name = each["Key"].removeprefix(self._prefix)
                    if "/" in name and not name.endswith("/"):
                        yield name


@contextmanager
def _translated() -> Iterator[None]:
    """Without the library's text, which can quote a key or a signed request."""
    try:
        yield
    except ClientError as error:
        code = error.response.get("Error", {}).get("Code")
        raise BlobFault(f"{error.operation_name} was answered {code}", readable=True) from None
    except BotoCoreError as error:
        raise BlobFault(f"it is unreachable ({type(error).__name__})", readable=False) from None
