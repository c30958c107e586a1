import gc
import os
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

from loadtests.servers import REDIS_PROGRAMS, S3, Redis, Triagate, redis_program
from tests.support import need, write_project
from triagate.library import build

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Unless a test asks for more. One for each core would multiply the cost of every start.
os.environ["TRIAGATE_WORKERS"] = "1"
# Tests run side by side, and these libraries' threads spin while they wait for a busy core.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
threadpool_limits(1)  # for those that are loaded already

# These go first, so that no worker is left with a long file when the others have finished.
_LONG = ("deploy", "training", "console", "hospital", "review", "test_blood_cells", "build")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.nodeid.removeprefix("tests/").startswith(_LONG))


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Imports make millions of objects, which the garbage collector would visit again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(scope="session")
def variant(tmp_path_factory):
    """Builds the bars model with edits to its model.toml, once for each set of them."""

    @cache
    def built(*edits):
        folder = tmp_path_factory.mktemp("bars")
        return build(*write_project(folder, *edits), folder / "bundle")

    return built


@pytest.fixture(scope="session")
def bundle(variant):
    return variant()


@pytest.fixture(scope="session")
def sampled(variant):
    """A fifth of its accepted cases are audited."""
    return variant(("audit_rate = 0.0", "audit_rate = 0.2"))


@pytest.fixture(scope="session")
def audited(variant):
    """Every accepted case is audited."""
    return variant(("audit_rate = 0.0", "audit_rate = 1.0"), ('"bars"', '"audited"'))


@pytest.fixture
def redis(tmp_path):
    need(redis_program())
    with Redis(tmp_path / "redis") as server:
        yield server


@pytest.fixture(scope="session")
def shared_redis():
    """Starts each program once, and empties it for each test."""
    with TemporaryDirectory() as folder, ExitStack() as stack:
        start = cache(lambda name: stack.enter_context(Redis(Path(folder, name), program=name)))

        def emptied(program):
            need(program)
            start(program).client.flushall()
            return start(program)

        yield emptied


@pytest.fixture(params=["sqlite", *REDIS_PROGRAMS])
def any_redis_url(request, shared_redis):
    """Each store in turn. None is SQLite."""
    return None if request.param == "sqlite" else shared_redis(request.param).url


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """Shared by all tests, so each takes a prefix of its own."""
    need("weed")
    with S3(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture(params=["sqlite", "redis"])
def store_options(request):
    return ["--redis-url", request.getfixturevalue("redis").url] if request.param == "redis" else []


@pytest.fixture(scope="module")
def server(bundle, tmp_path_factory):
    """Shared by a module's tests, so they must not count on what it holds."""
    state = tmp_path_factory.mktemp("server") / "state"
    with Triagate([bundle.path], state, "--max-upload-mib", 1, "--workers", 2) as running:
        yield running
