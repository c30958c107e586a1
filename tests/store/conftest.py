import pytest

from triagate.store import open_store


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def store(store_options, tmp_path):
    opened = await open_store(tmp_path, store_options[1] if store_options else None)
    yield opened
    await opened.close()
