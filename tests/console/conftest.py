import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.console.bundles import build_all
from tests.console.reader import Reader
from tests.support import need

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]


# Not for the session: Playwright's event loop would get in the way of other tests' own.
@pytest.fixture(scope="module")
def browser():
    # The whole browser builds a window for each page, which takes seconds.
    program = shutil.which("chromium-headless-shell") or need("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_QUIET)


@pytest.fixture
def open_console(browser):
    readers = []

    def open_at(url):
        readers.append(Reader(browser, url))
        return readers[-1]

    yield open_at
    for reader in readers:
        reader.leave()


@pytest.fixture(scope="session")
def bundles(tmp_path_factory):
    return build_all(tmp_path_factory.mktemp)
