import secrets

import pytest

from triagate.store import open_store


@pytest.fixture
async def store(any_redis_url, tmp_path):
    opened = await open_store(tmp_path, any_redis_url)
    yield opened
    await opened.close()


@pytest.fixture
def bucket(s3, monkeypatch):
    """An empty place in S3, with this process set up to reach it."""
    for name, value in s3.environment_for_clients.items():
        monkeypatch.setenv(name, value)
    return f"{s3.url}/{secrets.token_hex(4)}"
